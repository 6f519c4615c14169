"""The interface as it was released, against the interface as it is."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.interface import SURFACES

FOLDER = Path(__file__).with_name("released")


def released(surface):
    file = FOLDER / f"{surface}.txt"
    return set(file.read_text("utf-8").splitlines()) if file.exists() else set()


def current(surface):
    with TemporaryDirectory() as scratch:
        return set(SURFACES[surface](Path(scratch)))


def write(surface, facts):
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{surface}.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts)), "utf-8")


def difference(before, after):
    lines = [f"- {fact}" for fact in before - after] + [f"+ {fact}" for fact in after - before]
    return "\n".join(sorted(lines, key=lambda line: line[2:]))
