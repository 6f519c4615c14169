"""What the console and `oodgate log` read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Integer, MappingResult, Table, cast, func, select

from oodgate.record import Record
from service.log.database import Database
from service.log.schema import decisions

INTERVALS = 60


class Decision(Record):
    time: datetime
    id: str
    bundle: str
    source: str
    label: str
    confidence: float | None
    flagged: bool
    score: float
    p_value: float
    reason: str | None


class Counts(Record):
    """One number for each interval, the oldest first."""

    images: list[int]
    flagged: list[int]


class History(Record):
    start: datetime
    interval_seconds: int
    sources: dict[str, Counts]


def latest(database: Database, count: int) -> list[Decision]:
    query = select(decisions).order_by(decisions.c.time.desc()).limit(count)
    with database.transaction() as connection:
        rows = connection.execute(query)
        return [Decision.model_validate(row, from_attributes=True) for row in rows]


def history(database: Database, minutes: int) -> History:
    seconds = minutes * 60 // INTERVALS
    start = (int(time.time()) // seconds + 1 - INTERVALS) * seconds
    elapsed = cast(func.floor(decisions.c.time - start), BigInteger)  # PostgreSQL's cast rounds
    interval = (elapsed // seconds).label("step")
    flagged = func.sum(cast(decisions.c.flagged, Integer))
    query = select(decisions.c.source, interval, func.count(), flagged)
    query = query.where(decisions.c.time >= start).group_by(decisions.c.source, "step")
    sources: dict[str, Counts] = {}
    with database.transaction() as connection:
        for source, step, images, flags in connection.execute(query):
            empty = Counts(images=[0] * INTERVALS, flagged=[0] * INTERVALS)
            counts = sources.setdefault(source, empty)
            step = min(step, INTERVALS - 1)  # another replica's clock may be ahead
            counts.images[step] += images
            counts.flagged[step] += flags
    return History(start=start, interval_seconds=seconds, sources=sources)


@contextmanager
def rows(database: Database, table: Table, since: float) -> Iterator[MappingResult]:
    """Streamed, in the order of the table's first column, which is a time."""
    when: Any = table.c[0]
    query = select(table).where(when >= since).order_by(when).execution_options(yield_per=5000)
    with database.transaction() as connection:
        yield connection.execute(query).mappings()
