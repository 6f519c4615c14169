"""One service behind keys and one browser, which the console's tests share.

The model `story` has a fixed history that no test changes. Tests that act use the model `scratch`,
each with sources of its own.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest

from calibration.recalibrating.inheritance import keep_baseline
from cli.main import main
from oodgate.bundle import load_bundle, save_bundle
from tests.support.pictures import CLASSES, drifted_files, normal_files, strange_files
from tests.support.programs import chromium, serving, wait_for
from tests.support.sites import models_text, write_site

HOSTILE = "<img src=x onerror=alert(1)>"
_VISIT = """async view => {
    location.hash = `/${view}`;
    await (await import("./console/queries.js")).refresh();
}"""


@pytest.fixture(scope="module")
def odd_classes():
    return HOSTILE, '=1+"\\n"} 9', "'); DROP TABLE oodgate_decisions; --"


@pytest.fixture(scope="module")
def site(bundle, other_bundle, model, unlabelled, odd_classes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    flags = [*unlabelled, f"--classes={','.join(odd_classes)}", "--out", folder / "odd"]
    with pytest.raises(SystemExit, match="0"):
        main(["calibrate", str(model), *map(str, flags)])
    contents, bundle_id = load_bundle(bundle)
    save_bundle(keep_baseline(contents, contents.manifest, bundle_id), folder / "unfit")
    others = f"{models_text(scratch=bundle)}sources = {{ pale = 'unfit' }}\n"
    others += models_text(odd=folder / "odd")
    return write_site(folder, f"{models_text(story=bundle)}shadow = '{other_bundle}'\n{others}")


@pytest.fixture(scope="module")
def server(site):
    with serving(site, "--api-keys=user", "--operator-keys=operator") as server:
        server.client.auth = ("", "operator")
        yield server


@pytest.fixture(scope="module")
def send(server):
    """A function that posts files to a model as one source, and returns the replies' bodies."""

    def send(model, source, files, **headers):
        headers = {f"X-{name.replace('_', '-')}": value for name, value in headers.items()}
        url, headers["X-Source"] = f"/v1/models/{model}/predict", source
        return [server.client.post(url, content=file, headers=headers).json() for file in files]

    return send


@pytest.fixture(scope="module")
def story(server, send, ordinary):
    """A sound source, one that shifts, one that drifts, and three that are wrong in other ways."""
    ward = send("story", "ward", normal_files(30))
    before = send("story", HOSTILE, [ordinary, *normal_files(19, 100)])
    after = send("story", HOSTILE, [*strange_files(11), ordinary])
    alarm = server.source(HOSTILE)["alarm"]  # asking has the alarm catch up with the log
    after += send("story", HOSTILE, [ordinary])
    send("story", "fading", drifted_files(50))
    assert server.source("fading")["drift"]
    server.client.post("/v1/shift/acknowledge", json={"source": "fading"})  # if it has an alarm too
    send("story", "one case", [ordinary, *strange_files(2)], case="A-1")
    send("story", "lab", normal_files(12), case="always the same", case_complete="true")
    send("story", "fax", [b"", b"some text", b"more text"])
    outcomes = [{"id": each["id"], "label": CLASSES[seed % 3]} for seed, each in enumerate(ward)]
    server.client.post("/v1/outcomes", json={"outcomes": outcomes}).raise_for_status()
    wait_for(lambda: server.client.get("/v1/shadow").json().get("errors"))
    return SimpleNamespace(shifted=HOSTILE, before=before, after=after, alarm=alarm)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def open_console(server, browser):
    """A context manager for a new page that has a key, in a time zone that is not UTC.

    Afterwards, the page must have had no error, broken no policy and called no other host.
    """
    home = server.client.base_url

    @contextmanager
    def open_console(key, address=""):
        options = {"http_credentials": {"username": "", "password": key}}
        with browser.new_page(timezone_id="Asia/Kolkata", **options) as page:
            errors, urls, messages = [], [], []
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
            page.on("console", lambda message: messages.append(message.text))
            page.goto(address if address.startswith(("http:", "about:")) else f"{home}/{address}")
            yield page
        assert errors == []
        assert {httpx.URL(url).netloc for url in urls} == {home.netloc}
        assert [text for text in messages if "Content Security Policy" in text] == []

    return open_console


@pytest.fixture(scope="module")
def operators_page(open_console):
    with open_console("operator") as page:
        yield page


@pytest.fixture
def visit(operators_page):
    """A function that takes the shared page to a view, and has it ask the service at once."""

    def visit(view=""):
        operators_page.evaluate(_VISIT, view)
        return operators_page

    yield visit
    operators_page.unroute_all(behavior="ignoreErrors")
    operators_page.keyboard.press("Escape")
