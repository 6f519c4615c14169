"""Recording verdicts, and forgetting old ones."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Double,
    Table,
    delete,
    insert,
    select,
    text,
    tuple_,
)

from oodgate import Verdict
from service.log.database import Database
from service.log.schema import cases, decisions

_DAY = 24 * 3600  # a patient who is back after this long is a new case
_ROWS_AT_ONCE = 5000  # more would keep writers waiting
_ADD_DECISION = insert(decisions)
# Verdict ids are random, so the least among a case's is a fair draw of one of its images.
# As text, which both databases take: SQLAlchemy would compile its own upsert for each request.
_ADD_IMAGE = text("""
    INSERT INTO oodgate_cases AS known (bundle, source, case_hash, began, closes, drawn, counted)
    VALUES (:bundle, :source, :case_hash, :began, :closes, :drawn, FALSE)
    ON CONFLICT (bundle, source, case_hash) DO UPDATE
    SET closes = excluded.closes,
        drawn = CASE WHEN excluded.drawn < known.drawn THEN excluded.drawn ELSE known.drawn END
    WHERE NOT known.counted
""")


class Entry(NamedTuple):
    verdict: Verdict
    source: str
    case_hash: str
    case_gap: float  # seconds for which more images of the case are awaited


def record(database: Database, entries: Sequence[Entry]) -> None:
    now = time.time()
    # In one order everywhere, so that two requests cannot deadlock.
    ordered = sorted(entries, key=lambda entry: (entry.source, entry.case_hash))
    with database.transaction() as connection:
        connection.execute(_ADD_DECISION, [_decision(entry, now) for entry in entries])
        connection.execute(_ADD_IMAGE, [_case(entry, now) for entry in ordered])


def check_writable(connection: Connection) -> None:
    """Fails where `record` would, and leaves nothing behind."""
    row = {c.name: 0 if isinstance(c.type, Double | Boolean) else "" for c in decisions.c}
    connection.execute(insert(decisions), row)
    connection.execute(delete(decisions).where(decisions.c.id == ""))


def forget(database: Database, retention_days: float) -> None:
    """Delete some of what has expired. Alarms are kept."""
    now = time.time()
    expired = now - retention_days * _DAY if retention_days else 0
    _delete_some(database, cases, (cases.c.began < now - _DAY) & cases.c.counted)
    _delete_some(database, cases, cases.c.began < expired)
    _delete_some(database, decisions, decisions.c.time < expired)


def _delete_some(database: Database, table: Table, condition: ColumnElement[bool]) -> None:
    some = select(*table.primary_key).where(condition).limit(_ROWS_AT_ONCE)
    with database.exclusive() as connection:
        connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some)))


def _decision(entry: Entry, now: float) -> dict[str, Any]:
    verdict = entry.verdict
    return {
        "time": now,
        "id": verdict.id,
        **_case_key(entry),
        "label": verdict.label,
        "confidence": verdict.prediction and verdict.prediction.confidence,
        "findings": verdict.prediction and verdict.prediction.findings,
        **verdict.ood.model_dump(include={"flagged", "score", "p_value", "reason", "witnesses"}),
        "detectors": {name: opinion.score for name, opinion in verdict.detectors.items()},
    }


def _case(entry: Entry, now: float) -> dict[str, Any]:
    times = {"began": now, "closes": now + entry.case_gap}
    return {**_case_key(entry), **times, "drawn": entry.verdict.id}


def _case_key(entry: Entry) -> dict[str, str]:
    return {"bundle": entry.verdict.bundle, "source": entry.source, "case_hash": entry.case_hash}
