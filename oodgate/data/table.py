"""A CSV list of images, as a program writes it or a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from bs4.dammit import UnicodeDammit

from oodgate.data.medmnist import with_pixels
from oodgate.data.openmibood import is_openmibood, read_openmibood
from oodgate.data.paths import listed_path
from oodgate.data.rules import plain_label
from oodgate.data.sample import Sample
from oodgate.errors import DataError

MAX_BYTES = 256 * 2**20  # some millions of rows
_HEADER_WITHIN = 50  # lines
_TEXT_MARK = re.compile(r"^'(?=\s*[=+\-@])")  # keeps a spreadsheet from running a cell
_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
_FILE_NAME = re.compile(r"\w[./\\][^\W\d]")  # but no date
# The first spelling that a header has wins. Of patients, that could silently void the promise.
_COLUMNS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "label": ("label", "labels", "class"),
    "group": ("group", "patient", "patientid", "subject", "subjectid"),
    "mask": ("mask", "maskpath", "segmentation"),
}


def read_table(path: Path) -> list[Sample]:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes for a list")
    # By the byte order mark, or else the first that fits. A statistical guess garbles "≥3".
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise DataError(f"{path} is not text; save it as CSV in UTF-8")
    try:
        if is_openmibood(text):
            return read_openmibood(text, path)
        return list(with_pixels(_samples(text, path)))
    except csv.Error as error:
        raise DataError(f"{path} is not valid CSV: {error}") from error


def _samples(text: str, path: Path) -> Iterator[Sample]:
    skip, separator, header = _find_header(text, path)
    columns = {field: _column(header, field, path) for field in _COLUMNS}
    lines = islice(io.StringIO(text, newline=None), skip, None)
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in rows:
        cells = [_TEXT_MARK.sub("", cell.strip()) for cell in row]
        if not any(cells) or (names := list(map(_plain, cells))) == header:
            continue
        where = f"{path}, line {skip + rows.line_num}"
        if _known_columns(names) > 1:
            raise DataError(f"{where}: a second header, with other columns; keep one table")
        if any(cells[len(header) :]):
            raise DataError(f"{where}: more cells than columns; quote a cell with a {separator!r}")
        file, label, group, mask = (_cell(cells, column) for column in columns.values())
        swallowed = (line.split(separator) for cell in cells for line in cell.split("\n")[1:])
        if "\n" in file + label + group + mask or any(
            len(other) > 1 and Path(_cell(other, columns["path"])).suffix == Path(file).suffix
            for other in swallowed  # a note may have several lines, but none like a row
        ):
            raise DataError(f"{where}: a cell spans several lines; is a quote left open?")
        if not file:
            raise DataError(f"{where}: the path is empty")
        if _ROUNDED.fullmatch(group):
            raise DataError(f"{where}: a spreadsheet has rounded the id to {group}; make it text")
        image = listed_path(path.parent, file, where)
        mask_file = listed_path(path.parent, mask, where) if mask else None
        yield Sample(image, plain_label(label) or None, group or None, mask=mask_file)


def _find_header(text: str, path: Path) -> tuple[int, str, list[str]]:
    """The number of lines up to and with the header, the separator, and the column names."""
    found, lines = [], list(islice(io.StringIO(text, newline=None), _HEADER_WITHIN))
    for number, line in enumerate(lines, 1):
        splits = {s: next(csv.reader([line], delimiter=s, skipinitialspace=True)) for s in ",;\t|"}
        for separator in sorted(splits, key=lambda s: -len(splits[s])):
            header = list(map(_plain, splits[separator]))
            if _known_columns(header):
                found.append((number, separator, header))
    if not found:
        raise DataError(
            f"{path} has no header with a `path` column; `label` and `group` are optional"
        )
    # A title such as "Image" looks like a header too, but names fewer columns and has no rows.
    first, best = found[0], max(found, key=lambda candidate: _known_columns(candidate[2]))
    has_rows = any(map(_FILE_NAME.search, lines[first[0] : best[0] - 1]))
    return first if has_rows else best


def _known_columns(names: list[str]) -> int:
    """None count without one for the path."""
    known = [field for field, spellings in _COLUMNS.items() if any(s in names for s in spellings)]
    return len(known) if "path" in known else 0


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column].strip() if column is not None and column < len(cells) else ""


def _column(header: list[str], field: str, path: Path) -> int | None:
    if not (names := [name for name in _COLUMNS[field] if name in header]):
        return None
    if len(names) > 1 and field == "group":
        raise DataError(
            f"{path} has the columns {names[0]!r} and {names[1]!r}, and either could name the "
            "patient; rename the one that does not"
        )
    if header.count(names[0]) > 1:
        raise DataError(f"{path} has two columns named {names[0]!r}; keep one")
    return header.index(names[0])


def _plain(name: str) -> str:
    return re.sub(r"[\s_\-\ufeff]", "", name).lower()
