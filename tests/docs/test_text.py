"""What the manual says without running it: its fences, unrun commands, flags and links."""

import json
import re
from importlib import import_module
from importlib.util import find_spec

import pytest
from typer.main import get_command

import oodgate
from cli.main import app
from oodgate.verdict import Judgement, Prediction
from tests.docs.manual import NEEDS, PAGES, ROOT, RUN, SHOWN, anchors, blocks, links, spans, words

OODGATE = get_command(app)
SCRIPTS = {
    "docs/architecture.md": [ROOT / "tests/release/freeze.py"],
    "docs/benchmarks.md": list(ROOT.glob("benchmarks/*.py")),
}
each_page = pytest.mark.parametrize("page", PAGES)


def command_of(arguments):
    """The command that the first words name, and the words after those."""
    command = OODGATE
    while arguments and arguments[0] in getattr(command, "commands", ()):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def flags_of(command):
    own = {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)}
    return own.union(["--help"], *map(flags_of, getattr(command, "commands", {}).values()))


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


@each_page
def test_each_block_is_run_or_shown_or_says_what_it_needs(page):
    for block in blocks(page):
        assert block.language in (*RUN, *SHOWN), block.place
        assert block.notes.keys() <= {"file", "needs"}, block.place
        assert block.notes.get("needs") in (None, *NEEDS), block.place
        commands = re.findall(r"^(?:\$ |oodgate |curl )", block.text, re.MULTILINE)
        assert block.language == "sh" or not commands, block.place


@each_page
def test_commands_that_are_not_run_exist_and_parse(page):
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    lines = (line for b in blocks(page) if b.language == "sh" and not b.runs for line in b.lines)
    for line in lines:
        match words(line):
            case ["oodgate", *arguments]:
                command, arguments = command_of(arguments)
                assert command is not OODGATE, line
                command.make_context("oodgate", arguments)
            case ["python", "-m", module, *_]:
                assert find_spec(module), line
            case ["make", target, *_]:
                assert target in targets, line


@each_page
def test_each_flag_in_the_text_exists(page):
    known = flags_of(OODGATE).union(*(flags_in(p.read_text()) for p in SCRIPTS.get(page, ())))
    for span in spans(page):
        name, *arguments = span.split()
        allowed = flags_of(command_of(arguments)[0]) if name == "oodgate" else known
        assert name == "pip" or flags_in(span) <= allowed, span


def test_the_reference_lists_each_command():
    assert OODGATE.commands.keys() <= set(spans("docs/reference/commands.md"))


def test_each_python_name_in_the_reference_is_public():
    rows = re.findall(r"^\| `([a-z.]+)` \| (`.*?) \|", _text("docs/reference/python.md"), re.M)
    assert rows
    for package, names in rows:
        public = import_module(package).__all__
        assert set(re.findall(r"\w+", names)) <= set(public), package


def test_the_reference_has_each_name_of_the_main_package():
    named = {span.partition(".")[0] for span in spans("docs/reference/python.md")}
    assert set(oodgate.__all__) <= named


def test_each_shown_reply_has_a_verdicts_fields():
    shown = [json.loads(b.text) for page in PAGES for b in blocks(page) if b.language == "json"]
    assert shown
    for reply in shown:
        assert reply["prediction"].keys() <= Prediction.model_fields.keys()
        assert reply["ood"].keys() <= Judgement.model_fields.keys()


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in (link for link in links(page) if "://" not in link):
        name, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / name if name else ROOT / page).resolve()
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link


def test_each_page_is_in_a_table_of_contents():
    tables = ("README.md", "docs/reference/README.md")
    listed = {(ROOT / t).parent / link.partition("#")[0] for t in tables for link in links(t)}
    assert {ROOT / page for page in PAGES[1:]} <= listed


def _text(page):
    return (ROOT / page).read_text()
