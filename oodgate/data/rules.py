"""What training and calibration must read alike: labels, patients' ids, and how much to skip."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from oodgate.errors import DataError, OptionError
from oodgate.text import printable

if TYPE_CHECKING:
    from oodgate.data.dataset import Dataset

_AS_FLOAT = re.compile(r"\A(-?\d+)[.,]0+\Z")  # pandas writes 17 so, once a column has a gap


def plain_label(text: str) -> str:
    """As a `Sample` holds it. macOS stores an accent apart from its letter."""
    return _AS_FLOAT.sub(r"\1", printable(unicodedata.normalize("NFC", text)))


def label_key(name: str) -> str:
    """The same for each spelling of one label."""
    return plain_label(name).casefold()


def patient_key(name: str) -> str:
    """The same for each spelling of one id. A spreadsheet saves 007 as 7."""
    key = label_key(name)
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def tell_patients_apart(header_ids: Iterable[str | None]) -> bool:
    """Anonymisers leave one placeholder in every file."""
    return len(set(header_ids) - {None}) > 1


def class_indices(names: Sequence[str]) -> dict[str, int]:
    """By `label_key`: a class's name, or else its index."""
    by_name = {label_key(name): i for i, name in enumerate(names)}
    if len(by_name) < len(names) or "" in by_name:
        raise OptionError(f"class names must be distinct and not empty, got {list(names)}")
    # Among classes named 0, 1 and 3, a label 2 is another class and not an index.
    indices = () if all(map(str.isdecimal, by_name)) else range(len(names))
    return {str(i): i for i in indices} | by_name


def check_few_skipped(skipped: Sequence[object], dataset: "Dataset", share: float) -> None:
    allowed = min(math.ceil(share * len(dataset)), len(dataset) - 1)
    if len(skipped) > allowed:
        listing = "".join(f"\n  {entry}" for entry in skipped[:10])
        raise DataError(
            f"too many files of {dataset.path} cannot be used: more than {allowed} of "
            f"{len(dataset)} (--max-unreadable sets the share). Among them:{listing}"
        )
