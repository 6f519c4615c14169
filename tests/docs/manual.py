"""The README and docs/, read as Markdown."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/**/*.md"))]

RUN, SHOWN = ("sh", "python"), ("text", "json", "csv", "toml")
NEEDS = {  # the only reasons why a block is not run, given as ```sh needs=docker
    "data": "the benchmarks' images, which the repository does not hold",
    "docker": "a Docker engine",
    "download": "weights or images from the internet",
    "gpu": "a GPU",
    "install": "a package index, and it would change the environment",
    "kubernetes": "a cluster",
    "minutes": "longer than a test may take",
}


@dataclass(frozen=True)
class Block:
    place: str
    language: str
    notes: dict[str, str]
    text: str

    @property
    def runs(self):
        return self.language in RUN and "needs" not in self.notes

    @property
    def lines(self):
        """Of a shell's block: one for each command."""
        return [line for line in self.text.replace("\\\n", "").splitlines() if line.strip()]


def words(line):
    return shlex.split(line, comments=True)


def blocks(page):
    for token in _tokens(page):
        if token.type in ("fence", "code_block"):  # an indented one has no language, and fails
            language, *notes = token.info.split() or [""]
            notes = dict(note.partition("=")[::2] for note in notes)
            yield Block(f"{page}:{token.map[0] + 1}", language, notes, token.content)


def spans(page):
    """The code inside its sentences and tables."""
    return [child.content for child in _inline(page) if child.type == "code_inline"]


def links(page):
    found = (child.attrs.get("href") or child.attrs.get("src") for child in _inline(page))
    return [link for link in found if link]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]
