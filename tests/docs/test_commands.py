"""The manual's commands, run as they are typed."""

import csv
import json
import shlex
import shutil
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

from oodgate import Guard
from tests.docs import stand_ins
from tests.docs.manual import PAGES, blocks, words
from tests.docs.reader import Reader
from tests.support.programs import program, wait_for

README, STARTING, OWN_MODEL = "README.md", "docs/getting-started.md", "docs/your-model.md"
MONITORING, RUNBOOK, ARCHITECTURE = "docs/monitoring.md", "docs/runbook.md", "docs/architecture.md"
VOLUMES, EXPORT = "docs/reference/volumes.md", "docs/reference/export.md"
WITH_A_SERVICE = ["docs/reference/service.md", "docs/reference/heat-maps.md"]
_APART = {README, STARTING, OWN_MODEL, MONITORING, RUNBOOK, ARCHITECTURE, VOLUMES, EXPORT}
OTHERS = [
    page
    for page in PAGES
    if page not in {*_APART, *WITH_A_SERVICE} and any(block.runs for block in blocks(page))
]


@pytest.fixture(scope="module")
def stock(tmp_path_factory, bundle):
    stand_ins.pictures(folder := tmp_path_factory.mktemp("stock"), bundle)
    return folder


@pytest.fixture
def reader(run, tmp_path, monkeypatch):
    program("curl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with ExitStack() as stack:
        yield Reader(run, stack)
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)


@pytest.fixture
def stocked(reader, stock, tmp_path):
    shutil.copytree(stock, tmp_path, dirs_exist_ok=True)
    return reader


def test_the_readme_leads_to_a_service_that_the_references_requests_suit(stocked):
    for page in (README, *WITH_A_SERVICE):
        stocked.follow(page)
    assert Path("heat.png").read_bytes().startswith(b"\x89PNG")


def test_getting_started_leads_from_the_download_to_a_served_guard(stocked):
    stocked.follow(STARTING)
    trained, *_, grey = stocked.printed
    lines = (line for block in blocks(STARTING) if block.runs for line in block.lines)
    calibrate = next(line for line in lines if line.startswith("oodgate calibrate"))
    assert shlex.join(words(calibrate)) in trained
    assert list(json.loads(grey)["prediction"]["probabilities"]) == list("0134567")


def test_a_checkpoint_becomes_a_served_guard(stocked, tmp_path):
    stand_ins.checkpoints(tmp_path)
    stocked.follow(OWN_MODEL)
    assert stocked.server.source("lab-1")
    assert Path("report/report.html").exists()


def test_a_network_of_ones_own_is_exported(reader, tmp_path):
    stand_ins.checkpoints(tmp_path)
    reader.follow(EXPORT)
    assert Path("volumes.onnx").exists()


def test_the_runbook_ends_the_rehearsed_alarm_and_swaps_in_the_new_sites_bundle(stocked):
    stocked.follow(MONITORING)
    assert stocked.server.source("replay")["state"] == "alarm"
    stocked.server.send([Path("cell.png").read_bytes()], "replay", "A-1002")
    stocked.follow(RUNBOOK)
    with Path("suspects.csv").open() as file:
        assert {row["case"] for row in csv.DictReader(file)} == {"", "A-1002"}
    new = Guard.load("bundle-2").bundle_id
    wait_for(lambda: stocked.server.client.get("/v1/info").json()["bundle"] == new)


def test_an_added_detector_decides(stocked):
    (project,) = (tomllib.loads(b.text) for b in blocks(ARCHITECTURE) if b.language == "toml")
    ((group, points),) = project["project"]["entry-points"].items()
    (installed := Path("my_lab-1.dist-info")).mkdir()  # as pip would
    (installed / "METADATA").write_text("Name: my_lab\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (installed / "entry_points.txt").write_text("\n".join(lines))
    stocked.follow(ARCHITECTURE)
    assert Guard.load("bundle").manifest.detector == "centroid"


def test_volumes_are_guarded_with_a_model_and_without(reader, tmp_path):
    stand_ins.scans(tmp_path)
    reader.follow(VOLUMES)
    assert "Average precision at pixel level" in reader.printed[-1]


@pytest.mark.parametrize("page", OTHERS)
def test_each_other_pages_commands_succeed(stocked, page):
    stocked.follow(page)
