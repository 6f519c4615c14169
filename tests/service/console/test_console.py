"""The console in Chromium, behind keys."""

import csv
import re

from playwright.sync_api import expect

from service.log.changes import Change, ChangeKind
from tests.support.console import assert_accessible, card, drop, press, problem, rows, submit
from tests.support.pages import accessibility_violations
from tests.support.pictures import normal_files, strange, strange_files, write_class_folders
from tests.support.programs import wait_for


def test_the_overview_says_what_each_source_is_worth_with_the_worst_first(visit, story):
    page = visit()
    expect(page.locator("#summary")).to_contain_text(f"Do not trust the model on {story.shifted}")
    for source, label, words in (
        (story.shifted, "Alarm", "Do not rely on its predictions"),
        ("fading", "Caution", "Its images are drifting"),
        ("one case", "Caution", "66.7% of its images were flagged"),
        ("lab", "Caution", "a shift could go unseen"),
        ("fax", "Caution", "3 of its 3 files got no verdict"),
        ("ward", "No alarm", "can be relied on"),
    ):
        expect(card(page, source).locator(".badge")).to_have_text(label)
        expect(card(page, source)).to_contain_text(words)
    model = page.locator(".model", has_text="Model story")
    names = model.locator(".source h3 a").all_inner_texts()
    assert (names[0], names[-1]) == (story.shifted, "ward")
    expect(model).to_contain_text("11 images from lab came after their case")
    refusals = [r"fax.*unsupported_format2", r"fax.*empty_file1"]
    expect(model.locator(".refusals tbody tr")).to_have_text([*map(re.compile, refusals)])

    by_case, by_time = (card(page, story.shifted).locator(".plot").nth(i) for i in range(2))
    flagged = sum(each["ood"]["flagged"] for each in story.before + story.after)
    expect(by_case.locator("[role=img] .case")).to_have_count(33)
    expect(by_case.locator("[role=img] .flagged")).to_have_count(flagged)
    expect(by_case).to_contain_text(re.compile(r"[0-3] of \d+ before the shift, 1\d of \d+ since"))
    assert by_time.locator(".bar").last.locator(".accepted").count() == 0
    assert by_time.locator(".bar").first.locator(".accepted").count() == 1
    assert_accessible(page)
    page.emulate_media(color_scheme="dark")
    assert accessibility_violations(page) == []
    page.emulate_media(color_scheme="light")


def test_an_alarms_cases_are_one_click_away_and_its_time_selects_them(
    visit, story, server, site, run, tmp_path
):
    listed = server.client.get("/v1/decisions", params={"alarm": story.alarm["id"], "count": 99})
    ids = [each["id"] for each in listed.json()]
    page = visit()
    since = card(page, story.shifted).locator("time").inner_text()
    assert since.endswith("+05:30")
    run("log", site, "--model=story", f"--since={since}", "--out", tmp_path / "log.csv")
    assert ids[-1] in (tmp_path / "log.csv").read_text()

    card(page, story.shifted).get_by_role("link", name="See its cases").click()
    expect(rows(page).locator("code")).to_have_text([each[:8] for each in ids[:25]])
    with page.expect_download() as download:
        press(page, "Export as CSV")
    exported = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["id"] for row in exported] == ids
    assert_accessible(page)

    press(page, "Clear", "link")
    expect(page.locator("#cases h2")).to_have_text("Verdicts, newest first")
    page.select_option("[name=source]", story.shifted)
    press(page, "Filter")
    expect(rows(page).first).to_contain_text("Review source in alarm")
    expect(rows(page).nth(1)).to_contain_text(re.compile("source in alarm|Check again"))
    expect(page.get_by_role("button", name="Filter")).to_be_focused()
    press(page, "Older", "link")
    expect(rows(page)).to_have_count(33 - 25)
    expect(rows(page).last).to_contain_text("Accepted before the shift")
    expect(page.locator("#cases .good")).to_have_count(0)


def test_a_sources_view_marks_its_events_and_gives_its_performance(visit, story, server):
    def add_changes(route):
        fields = {"time": story.alarm["since"], "source": "", "before": "1", "after": "2"}
        changes = [Change(kind=kind, description=f"New {kind}.", **fields) for kind in ChangeKind]
        reply = server.client.get(route.request.url).json()
        route.fulfill(json=reply | {"changes": [each.model_dump(mode="json") for each in changes]})

    page = visit()
    page.route("**/shift/history?*", add_changes)
    press(page, story.shifted, "link")
    expect(page.locator("#view")).to_be_focused()
    expect(page.locator(".events")).to_contain_text(story.alarm["description"])
    expect(page.locator(".events")).to_contain_text("New software.")
    for label in ("Shift alarm", "Software change", "Bundle swap"):
        expect(page.locator(".event text", has_text=label)).to_have_count(2)
    page.select_option("[name=minutes]", "The last hour")
    expect(page.locator(".plot").nth(1).locator(".bar")).to_have_count(60)
    expect(page.locator(".plot").nth(1)).to_contain_text("of 33 images")

    page.unroute_all(behavior="wait")
    visit("source?source=fading")
    expect(page.locator(".event text", has_text="Drift notice")).to_have_count(2)
    visit("source?source=fax")
    expect(page.locator("table")).to_contain_text("The file is empty")
    visit("source?source=ward")
    expect(page.locator("tbody tr", has_text="green")).to_contain_text("green10100.0%")
    assert_accessible(page)


def test_all_is_marked_stale_within_ten_seconds(open_console, story, server):
    def assert_stale_and_recovers(restore):
        try:
            page.clock.run_for(9900)
            assert re.search(r"last answer, at [-\d]+ [:\d]+\+05:30", page.inner_text("#notices"))
            assert set(page.locator(".source .badge").all_inner_texts()) == {"Stale"}
            assert page.locator(".good").count() == 0
        finally:
            restore()
        page.clock.run_for(2500)
        expect(card(page, "ward").locator(".good")).to_be_visible()

    with open_console("user", "about:blank") as page:
        page.clock.install()
        page.goto(str(server.client.base_url))
        expect(card(page, "ward").locator(".good")).to_be_visible()
        page.route("**/v1/**", lambda route: route.abort())  # as if the service had stopped
        assert_stale_and_recovers(page.unroute_all)
        (worker,) = server.workers
        worker.suspend()
        assert_stale_and_recovers(worker.resume)


def test_a_failed_model_and_a_log_that_is_down_never_look_healthy(visit, story):
    page = visit("source?source=ward")
    down = {"error": {"code": "log_unavailable", "message": "the decision log is down"}}
    page.route("**/history?*", lambda route: route.fulfill(status=503, json=down))
    visit("source?source=ward")
    expect(page.locator("h1 .badge")).to_have_text("Unknown")
    page.route("**/readyz", lambda route: route.fulfill(status=503))
    visit("source?source=ward")
    expect(page.locator("h1 .badge")).to_have_text("Not judged")


def test_a_bundle_whose_model_did_worse_is_never_called_reliable(visit, send, server):
    send("scratch", "pale", normal_files(12, 700))
    page = visit("source?model=scratch&source=pale")
    expect(page.locator("h1 .badge")).to_have_text("Caution")
    expect(page.locator("main")).to_contain_text("Its bundle may be unfit for use")
    assert "may be unfit for use: its model did worse" in server.log
    assert server.client.get("/v1/models/scratch/info").json()["may_be_unfit"] is False


def test_an_open_dialog_does_not_end_an_alarm_that_was_raised_since(
    visit, server, send, run, tmp_path
):
    def alarm_id():
        sources = server.client.get("/v1/models/scratch/shift").json()["sources"]
        (alarm,) = [each["alarm"] for each in sources if each["source"] == "ct"]
        return alarm and alarm["id"]

    stripes = write_class_folders(tmp_path, range(10), strange)
    replay = "replay", stripes, "--url", server.client.base_url, "--rate=0", "--api-key=user"
    assert "this service runs story, scratch, odd" in run(*replay, "--model=third", code=2)
    assert "Alarm at case" in run(*replay, "--model=scratch", "--source=ct")
    page, first = visit("source?model=scratch&source=ct"), alarm_id()
    press(page, "Acknowledge the alarm of ct")
    expect(page.locator("dialog")).to_contain_text(first)
    assert_accessible(page)
    submit(page, operator="  ")
    expect(problem(page)).to_contain_text("Give your name")

    server.client.post("/v1/models/scratch/shift/acknowledge", json={"source": "ct"})
    send("scratch", "ct", strange_files(20)[10:])
    second = alarm_id()
    assert second not in (None, first)
    submit(page, operator="Kim")
    expect(problem(page)).to_contain_text("has been ended already")
    assert alarm_id() == second

    page.keyboard.press("Escape")
    expect(page.locator(f"[data-key='acknowledge {second}']")).to_be_visible()
    press(page, "Acknowledge the alarm of ct")
    submit(page, operator="Kim", note="a new coil")
    expect(page.locator(".events")).to_contain_text(re.compile("Kim acknowledged it.*a new coil"))
    assert alarm_id() is None
    expect(page.locator(".lead")).to_contain_text("no case has come since to show that the cause")
    expect(page.locator(".lead")).not_to_contain_text("no shift")


def test_a_verdict_accepted_during_a_shift_stays_marked_after_the_alarm_has_ended(visit):
    badges = visit().evaluate("""async () => {
        const { describeLoggedDecision } = await import("./console/parts/decision.js");
        const ended = { source: "ct", since: "2026-03-02", acknowledged: "2026-03-04" };
        const shift = { sources: [{ source: "ct", alarm: null }], acknowledged: [ended] };
        return ["01", "03", "05"]
            .map((day) => ({ source: "ct", action: "accept", time: `2026-03-${day}` }))
            .map((row) => describeLoggedDecision(row, shift)[0].textContent);
    }""")
    assert badges == ["Accepted", "Check again", "Accepted"]


def test_an_operators_key_is_kept_only_from_signing_in_to_signing_out(open_console):
    with open_console("user", "?model=odd#/shadow") as page:
        expect(page.locator(".models [aria-current]")).to_have_text("odd")
        press(page, "Sign in as operator")
        page.get_by_label("Operator's key").fill("operator")
        page.keyboard.press("Escape")
        expect(page.locator("[type=password]")).to_have_count(0)
        with page.expect_request("**/v1/access") as next_poll:
            press(page, "Sign in as operator")
        assert "x-api-key" not in next_poll.value.headers
        for wrong in ("user", "ключ"):
            submit(page, key=wrong)
            expect(problem(page)).to_contain_text("That is not an operator's key. Check it, or ask")
        expect(page.locator("#session")).to_contain_text("Role: user")
        submit(page, key="operator")
        expect(page.locator("#session")).to_contain_text("Role: operator")
        press(page, "Sign out")
        expect(page.locator("#session")).to_contain_text("Role: user")


def test_signing_out_drops_the_browsers_key_and_a_wrong_one_gets_a_sentence(open_console, server):
    # The browser gets the right key once. Whenever it asks again, the answer is a wrong one.
    with_key = server.client.base_url.copy_with(username="kim", password="operator")
    with open_console("wrong", f"{with_key}/#/try") as page:
        expect(page.locator("#session")).to_contain_text("Role: operator")
        press(page, "Sign out")
        expect(page.locator("main")).to_contain_text("give any user name, with your key as the")
        assert page.reload().status == 401


def test_each_dropped_file_gets_a_result_and_none_raises_an_alarm(visit, server, ordinary):
    page = visit("?model=scratch")
    stripes = {f"{number}.png": file for number, file in enumerate(strange_files(10))}
    drop(page, {"usual.png": ordinary, "empty": b""} | stripes)
    expect(page.locator("#tally")).to_have_text("1 accepted, 10 held for review, 1 not judged")
    usual, empty, flagged = (page.locator(".trial").nth(i) for i in range(3))
    expect(usual).to_contain_text(re.compile("No one place stands out.*green.*within the thresh"))
    expect(empty).to_contain_text("Not judged. It is empty")
    expect(flagged).to_contain_text(re.compile("Strangest at.*do not rely.*above the threshold"))
    sources = server.client.get("/v1/models/scratch/shift").json()["sources"]
    assert [each["alarm"] for each in sources if each["source"] == "console"] == [None]

    image = flagged.locator("img")
    assert image.bounding_box()["width"] >= 400
    expect(flagged.locator(".scale")).to_contain_text("1: strangest")
    with_heat = image.screenshot()
    flagged.get_by_role("switch", name="Show the original").press("Space")
    expect(image).to_have_attribute("alt", "The image, without its heat map")
    assert image.screenshot() != with_heat
    assert_accessible(page)


def test_a_case_is_looked_up_and_diagnosed_and_its_name_is_in_no_address(visit, server, send):
    def diagnoses():
        found = server.client.post("/v1/models/scratch/cases/lookup", json={"case": "P-77"})
        return [each["diagnosis"] for each in found.json()]

    def look_up(text):
        page.get_by_label("Case name or verdict id").fill(text)
        page.keyboard.press("Enter")

    first, _ = send("scratch", "eye", strange_files(2), case="P-77")
    page, urls = visit("cases?model=scratch&source=eye&show=awaiting"), []
    page.on("request", lambda request: urls.append(request.url))
    expect(rows(page)).to_have_count(2)
    look_up("P-78")
    expect(page.locator("#cases")).to_contain_text("The log has no case of this name")
    look_up("P-77")
    press(page, "Diagnose the whole case")
    submit(page, other="1234567")
    expect(problem(page)).to_contain_text("is a number but no class")
    page.get_by_role("radio", name="blue").check()
    assert_accessible(page)
    press(page, "Save")
    expect(rows(page)).to_contain_text(["blueChange"] * 2)
    assert diagnoses() == ["blue", "blue"]
    assert not [url for url in (*urls, page.url) if "P-7" in url]

    look_up(first["id"])
    expect(rows(page)).to_have_count(1)
    press(page, "Change the diagnosis")
    page.get_by_role("radio", name="withdraw").check()
    press(page, "Save")
    expect(page.locator("#done")).to_have_text("The diagnosis is withdrawn.")
    assert diagnoses() == ["blue", None]
    page.evaluate("history.go(-3)")
    expect(page.locator("#cases h2")).to_have_text("Verdicts, newest first")
    expect(rows(page).locator("code")).to_have_text([first["id"][:8]])


def test_a_performance_alarm_is_shown_and_acknowledged(visit, server, send):
    verdicts = send("scratch", "mri", normal_files(36)[::3])
    outcomes = [{"id": each["id"], "label": "green"} for each in verdicts]
    server.client.post("/v1/models/scratch/outcomes", json={"outcomes": outcomes})
    send("scratch", "telex", [b"some text"])
    page = visit()
    expect(card(page, "mri")).to_contain_text("the model misses “green” too often")
    # A fault of the source's own ranks above one that all the model's sources share.
    expect(page.locator(".source h3 a")).to_contain_text(["telex", "mri"])
    press(page, "Acknowledge the performance alarm")
    submit(page, operator="Kim")
    expect(card(page, "mri").locator(".badge")).to_have_text("No alarm")
    ended = server.client.get("/v1/models/scratch/performance").json()["acknowledged"]
    assert [(each["label"], each["operator"]) for each in ended] == [("green", "Kim")]


def test_the_live_bundle_is_shown_beside_its_shadow(visit, story, server):
    page = visit("shadow")
    lead = page.locator(".lead", has_text="the shadow")
    # The shadow may still be catching up, so its conclusion is read anew for each comparison.
    wait_for(lambda: lead.inner_text() == server.client.get("/v1/shadow").json()["conclusion"])
    expect(page.locator("tr", has_text="ward")).to_contain_text("ward30100.0%")
    expect(page.locator("tr", has_text="green")).to_contain_text("green10100.0%")
    assert_accessible(page)
    press(page, "scratch", "link")
    expect(page.locator("#view")).to_contain_text("This model has no shadow")
    visit("shadow?model=gone")
    expect(page.locator("#view")).to_contain_text("runs no model named “gone”")


def test_names_stay_text_in_the_console_the_metrics_and_the_log(
    visit, server, site, odd_classes, run, tmp_path
):
    page, hostile = visit("try?model=odd"), odd_classes[0]
    files = [{"name": hostile, "mimeType": "", "buffer": file} for file in normal_files(3)]
    expect(page.locator(".models [aria-current]")).to_have_text("odd")
    page.set_input_files("#file", files)
    expect(page.locator(".trial h3")).to_contain_text(odd_classes)
    expect(page.locator(".trial h2")).to_have_text([hostile] * 3)
    press(page, "Cases", "link")
    expect(rows(page)).to_contain_text(odd_classes[::-1])
    for name in odd_classes:
        assert server.metric("oodgate_predictions_total", label=name) == 1
    run("log", site, "--model=odd", "--out", tmp_path / "log.csv")
    logged = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert [row["label"] for row in logged] == [hostile, f"'{odd_classes[1]}", odd_classes[2]]

    good = site.read_text()
    site.write_text(hostile)
    try:
        expect(page.locator("#notices")).to_contain_text(hostile)
    finally:
        site.write_text(good)
    expect(page.locator("img[src=x]")).to_have_count(0)
