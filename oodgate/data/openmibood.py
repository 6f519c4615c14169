"""A list as OpenMIBOOD writes it: no header, and on each line a path, a space and a number."""

import re
from pathlib import Path, PureWindowsPath

from oodgate.data.paths import listed_path
from oodgate.data.sample import Sample
from oodgate.errors import DataError

LISTS_FOLDER = "benchmark_imglist"
_LINE = re.compile(r"([^,;\t]*\.\w++)\s++(-?\d{1,9})")


def is_openmibood(text: str) -> bool:
    return _LINE.fullmatch(next(iter(text.lstrip().splitlines()), "").strip()) is not None


def read_openmibood(text: str, path: Path) -> list[Sample]:
    """In the benchmarks' own layout, each case, video or subject has a folder of its own."""
    folder = path.resolve().parent
    own_layout = folder.parent.name == LISTS_FOLDER
    # The lists of oasis3 are for the images in oasis.
    root = folder.parents[1] / folder.name.replace("oasis3", "oasis") if own_layout else path.parent
    samples = []
    for number, line in enumerate(text.splitlines(), 1):
        where = f"{path}, line {number}"
        if match := _LINE.fullmatch(line.strip()):
            file, label = listed_path(root, match[1], where), match[2]
            group = PureWindowsPath(match[1]).parent.as_posix() if own_layout else None
            samples.append(Sample(file, None if label == "-1" else label, group))
        elif line.strip():
            raise DataError(f"{where}: expected a path, a space and a number")
    return samples
