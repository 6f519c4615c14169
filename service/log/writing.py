"""Writing verdicts, the cases that they belong to, and refusals to the decision log."""

import time
import uuid
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Connection, Double, delete, insert, select, text

from detectors import Array
from oodgate import RefusalCode, Verdict
from service.log.database import Database
from service.log.schema import (
    DAY_SECONDS,
    DEFAULT_MODEL,
    HOUR_SECONDS,
    charts_key,
    decisions,
    images,
    refusals,
)
from service.pipeline.sender import CONSOLE

# A case that never pauses is closed once it is both this large and this old. The age is in gaps, so
# that one setting makes room for studies that arrive slowly.
_ENDLESS_CASE_IMAGES = 500
_ENDLESS_CASE_GAPS = 60
_USUAL_GAP_SECONDS = 5  # for images with no gap, whose requests can keep a case open by overlapping

_INSERT_DECISION = insert(decisions)
# Both databases take these texts. SQLAlchemy's own upsert would be compiled anew for each request.
_UPSERT_IMAGE = text("""
    INSERT INTO oodgate_images AS known (bundle, source, image_hash, seen, verdict)
    VALUES (:bundle, :source, :image_hash, :seen, :verdict)
    ON CONFLICT (bundle, source, image_hash) DO UPDATE
    SET seen = excluded.seen, verdict = excluded.verdict
    WHERE known.seen < :a_day_ago
""")
# Verdict ids are random, so keeping a case's smallest id draws one of its images at random.
_UPSERT_CASE = text("""
    INSERT INTO oodgate_cases AS known (bundle, source, case_hash, began, closes, drawn, counted)
    VALUES (:bundle, :source, :case_hash, :began, :closes, :drawn, FALSE)
    ON CONFLICT (bundle, source, case_hash) DO UPDATE
    SET closes = excluded.closes,
        images = known.images + 1,
        drawn = CASE WHEN excluded.drawn < known.drawn AND NOT known.counted
                THEN excluded.drawn ELSE known.drawn END
    WHERE known.closes >= :arrived
      AND (known.images < :endless_images OR known.began >= :endless_if_before)
""")
_UPSERT_TALLY = text("""
    INSERT INTO oodgate_tallies AS known (model, source, hour, uncounted, repeated)
    VALUES (:model, :source, :hour, :uncounted, :repeated)
    ON CONFLICT (model, source, hour) DO UPDATE
    SET uncounted = known.uncounted + excluded.uncounted,
        repeated = known.repeated + excluded.repeated
""")


class Entry(NamedTuple):
    """A verdict to be logged, with the source and the case that its image belongs to."""

    verdict: Verdict
    source: str
    case_hash: str
    case_gap: float
    """For how many seconds the case stays open for further images."""
    watched_as: str | None = None
    """The name under which the shift alarm watches the source, if that is not its own."""
    model: str = DEFAULT_MODEL
    image_hash: str | None = None
    """A keyed hash of the file. An image without one counts however often it is sent."""
    arrived: float | None = None
    """When its request began. An image that was slow to be judged is not late for its case."""
    label_chance: float | None = None
    subgroups: dict[str, str] | None = None
    software: str | None = None
    protocol: str | None = None
    texture: Array | None = None
    """What the drift notice needs of the image. It stays in memory, and is never logged."""


class RefusalEntry(NamedTuple):
    """A refusal to be logged. It has no message, since that may quote the file."""

    source: str
    code: RefusalCode
    case_hash: str | None
    model: str = DEFAULT_MODEL


class LeftOutImages(NamedTuple):
    """How many of a source's images the shift alarm had to leave out."""

    model: str
    source: str
    uncounted: int
    """Those that came after their case had closed."""
    repeated: int
    """Those that the source had already sent within a day."""


def record_verdicts(database: Database, entries: Sequence[Entry]) -> list[LeftOutImages]:
    """Log the verdicts and open or extend their cases, all in one transaction.

    Return a tally for each source of which an image joined no case.
    """
    now = time.time()
    by_source = defaultdict(list)
    for entry in entries:
        by_source[entry.model, entry.watched_as or entry.source].append(entry)

    # All processes lock the rows of each table in the same order, so that no two can deadlock.
    with database.transaction() as connection:
        connection.execute(_INSERT_DECISION, [_decision_row(entry, now) for entry in entries])
        repeated_ids = _remember_images(connection, entries, now)
        tallies = []
        for (model, source), group in sorted(by_source.items()):
            fresh = [entry for entry in group if entry.verdict.id not in repeated_ids]
            uncounted = _add_to_cases(connection, fresh, now)
            repeated = len(group) - len(fresh)
            if (uncounted or repeated) and source != CONSOLE:  # which is one case on purpose
                tallies.append(LeftOutImages(model, source, uncounted, repeated))
        if tallies:
            hour = int(now // HOUR_SECONDS)
            connection.execute(_UPSERT_TALLY, [{**t._asdict(), "hour": hour} for t in tallies])
    return tallies


def record_refusals(database: Database, entries: Sequence[RefusalEntry]) -> None:
    now = time.time()
    rows = [{"time": now, "id": uuid.uuid4().hex, **entry._asdict()} for entry in entries]
    with database.transaction() as connection:
        connection.execute(insert(refusals), rows)


def check_writable(connection: Connection) -> None:
    """Raise if the log would refuse a verdict, by inserting a blank one and deleting it again."""
    blank_row = {
        column.name: 0 if isinstance(column.type, Double | Boolean) else ""
        for column in decisions.columns
        if not column.nullable
    }
    connection.execute(_INSERT_DECISION, blank_row)
    connection.execute(delete(decisions).where(decisions.c.id == ""))
    connection.execute(select(images).limit(0))  # the one table that only a write would miss


def _remember_images(connection: Connection, entries: Sequence[Entry], now: float) -> set[str]:
    """Store the images' hashes, and return the ids of the verdicts on those seen within a day."""
    rows = [_image_row(entry, now) for entry in entries if entry.image_hash]
    rows.sort(key=lambda row: (row["bundle"], row["source"], row["image_hash"]))
    if not rows or connection.execute(_UPSERT_IMAGE, rows).rowcount == len(rows):
        return set()
    first_sightings = connection.scalars(select(images.c.verdict).where(images.c.seen == now))
    return {row["verdict"] for row in rows} - set(first_sightings)


def _add_to_cases(connection: Connection, entries: Sequence[Entry], now: float) -> int:
    """Add one source's images to their cases, and return how many found theirs closed."""
    rows = [_case_row(entry, now) for entry in entries]
    rows.sort(key=lambda row: (row["bundle"], row["case_hash"]))
    return len(rows) - connection.execute(_UPSERT_CASE, rows).rowcount if rows else 0


def _decision_row(entry: Entry, now: float) -> dict[str, Any]:
    verdict = entry.verdict
    return {
        "time": now,
        "id": verdict.id,
        "bundle": verdict.bundle,
        "source": entry.source,
        "case_hash": entry.case_hash,
        "label": verdict.label,
        "confidence": verdict.prediction and verdict.prediction.confidence,
        "findings": verdict.prediction and verdict.prediction.findings,
        **verdict.ood.model_dump(include={"flagged", "score", "p_value", "reason", "witnesses"}),
        "detectors": {name: opinion.score for name, opinion in verdict.detectors.items()},
        "watched_as": entry.watched_as,
        "model": entry.model,
        "action": verdict.decision.action.value,
        "reasons": verdict.decision.reasons,
        "audit": verdict.decision.audit,
        "label_chance": entry.label_chance,
        "subgroups": entry.subgroups,
        "software": entry.software,
        "protocol": entry.protocol,
    }


def _image_row(entry: Entry, now: float) -> dict[str, Any]:
    return {
        "bundle": charts_key(entry.model, entry.verdict.bundle),
        "source": entry.source,
        "image_hash": entry.image_hash,
        "seen": now,
        "verdict": entry.verdict.id,
        "a_day_ago": now - DAY_SECONDS,
    }


def _case_row(entry: Entry, now: float) -> dict[str, Any]:
    return {
        "bundle": charts_key(entry.model, entry.verdict.bundle),
        "source": entry.watched_as or entry.source,
        "case_hash": entry.case_hash,
        "began": now,
        "closes": now + entry.case_gap,
        "drawn": entry.verdict.id,
        "arrived": min(entry.arrived or now, now),
        "endless_images": _ENDLESS_CASE_IMAGES,
        "endless_if_before": now - _ENDLESS_CASE_GAPS * (entry.case_gap or _USUAL_GAP_SECONDS),
    }
