"""Printing. File and class names are the user's text: no markup or escape code in them acts."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table

Item = TypeVar("Item")

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def say(text: str = "") -> None:
    print(_printable(text), flush=True)


def complain(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)


def show_fields(fields: dict[str, object]) -> None:
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        say(f"{name:<{width}}{value}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*(_printable(str(cell)) for cell in row))
    # In a pipe, a tensor's name stays on one line, where it can be copied from.
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 400).print(table)


def track(items: Sequence[Item], title: str) -> Iterator[Item]:
    """A progress bar on standard error."""
    _, bar, _, remaining = Progress.get_default_columns()
    label = _printable(f"{title:<18}").replace("{", "{{").replace("}", "}}").replace("[", r"\[")
    with Progress(
        label, bar, MofNCompleteColumn(), remaining, console=Console(stderr=True)
    ) as shown:
        yield from shown.track(items)


def _printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
