"""What training and calibration must read alike in a data set."""

import math
from collections.abc import Sequence

from oodgate.data.dataset import Dataset
from oodgate.errors import DataError, OptionError


def class_indices(names: Sequence[str]) -> dict[str, int]:
    """By folded label: a class's name in any letter case, or else its index."""
    by_name = {name.casefold(): i for i, name in enumerate(names)}
    if len(by_name) < len(names) or "" in by_name:
        raise OptionError(f"class names must be distinct and not empty, got {list(names)}")
    # Among classes named 0, 1 and 3, a label 2 is another class and not an index.
    indices = () if all(map(str.isdecimal, names)) else range(len(names))
    return {str(i): i for i in indices} | by_name


def patient_key(name: str) -> str:
    """pandas writes 17 as 17.0 once a column has a gap."""
    return name.casefold().removesuffix(".0")


def check_few_skipped(skipped: Sequence[object], dataset: Dataset, share: float) -> None:
    allowed = min(math.ceil(share * len(dataset)), len(dataset) - 1)
    if len(skipped) > allowed:
        listing = "".join(f"\n  {entry}" for entry in skipped[:10])
        raise DataError(
            f"too many unreadable files in {dataset.path}: more than {allowed} of "
            f"{len(dataset)} (--max-unreadable sets the share). Among them:{listing}"
        )
