"""How long work lets its caller show progress."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Wraps some steps, given with their title, in a progress display."""


def untracked(steps: Sequence[Any], title: str) -> Iterable[Any]:
    return steps
