"""A worker's whole job: judge, record, count, and keep the alarm current."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from oodgate import Guard, RefusalError, Verdict
from oodgate.errors import LogError
from oodgate.imaging import Origin
from oodgate.runtime.network import batches
from service.loader import Loader
from service.log import Database, Lane
from service.log.writing import Entry, forget, record
from service.metrics import Metrics, Stopwatch
from service.origins import Sender
from service.settings import Settings
from service.shift.status import Alarm, Shift
from service.shift.watch import Watch
from service.state import open_state

Outcome = Verdict | RefusalError
Result = TypeVar("Result")

_JOBS_AT_ONCE = 4  # one large image holds up no other, and memory stays bounded
_ROUND_SECONDS = 5
logger = logging.getLogger("bentoml.oodgate")


@dataclass(frozen=True)
class Served:
    """All that changes with the bundle. A request keeps the one that it began with."""

    guard: Guard
    watch: Watch


class Gate:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self._loader = Loader(settings)
        guard = self._loader.load()
        self._database, self._case_key = open_state(settings, guard.bundle_id)
        self._serve(guard)
        self._limiter = CapacityLimiter(_JOBS_AT_ONCE)
        self._writing = Lane("record verdicts", deadline=3)
        self._watching = Lane("keep the shift alarm", deadline=5)  # within a scrape's 10 s
        self._reading = Lane("read the log", deadline=30)

    async def judge(
        self, files: list[bytes], sender: Sender, stopwatch: Stopwatch
    ) -> list[Outcome]:
        """A verdict is in the log, or counted as missing from it, before it is returned."""
        served = self.served
        judged = await to_thread.run_sync(
            self._judge, served.guard, files, stopwatch, limiter=self._limiter
        )
        with stopwatch.stage("log"):
            await self._record(served, sender, judged)
        sources = [served.watch.label(sender.source_of(origin)) for _, origin in judged]
        for source, (outcome, _) in zip(sources, judged, strict=True):
            self.metrics.count(served.guard, source, outcome)
        self.metrics.count_stages(sources[0], stopwatch)
        return [outcome for outcome, _ in judged]

    async def refuse(self, sender: Sender, refusal: RefusalError) -> None:
        """Count a request that brought no file to judge."""
        served = self.served
        await self._record(served, sender, [(refusal, Origin())])
        self.metrics.count(served.guard, served.watch.label(sender.source_of(Origin())), refusal)

    async def shift(self) -> Shift:
        served = self.served
        try:
            shift = await self._watching.run(served.watch.look)
        except LogError:
            return served.watch.unknown()
        for status in shift.sources:
            self.metrics.announce(served.guard, status.source)
        return shift

    async def acknowledge(
        self, source: str, operator: str | None, note: str | None
    ) -> Alarm | None:
        return await self._watching.run(
            partial(self.served.watch.acknowledge, source, operator, note)
        )

    async def read(self, query: Callable[[Database], Result]) -> Result:
        return await self._reading.run(partial(query, self._database))

    async def keep_house(self) -> None:
        """Runs for as long as the worker, so that an alarm is raised whether or not anyone asks."""
        while True:
            try:
                await self._do_the_rounds()
            except Exception:
                logger.exception("Housekeeping failed, and will be tried again")
            await asyncio.sleep(_ROUND_SECONDS)

    async def _do_the_rounds(self) -> None:
        await self.shift()
        with suppress(LogError):
            await self._watching.run(partial(forget, self._database, self.settings.retention_days))
        if self.settings.follow and (guard := await to_thread.run_sync(self._loader.load_changed)):
            self._serve(guard)

    def _serve(self, guard: Guard) -> None:
        self.served = Served(guard, Watch(self._database, guard, self.settings))
        self.metrics.announce(guard)

    def _judge(
        self, guard: Guard, files: list[bytes], stopwatch: Stopwatch
    ) -> list[tuple[Outcome, Origin]]:
        judged: list[tuple[Outcome, Origin]] = []
        for batch in batches(files):
            with stopwatch.stage("decode"):
                prepared = [guard.prepare(file) for file in batch]
            with stopwatch.stage("model"):
                outcomes = guard.judge(prepared)
            self.metrics.count_batch(sum(isinstance(outcome, Verdict) for outcome in outcomes))
            judged += zip(outcomes, (origin for _, origin in prepared), strict=True)
        return judged

    async def _record(
        self, served: Served, sender: Sender, judged: Sequence[tuple[Outcome, Origin]]
    ) -> None:
        verdicts = [(v, origin) for v, origin in judged if isinstance(v, Verdict)]

        def write() -> None:
            served.watch.admit(dict.fromkeys(sender.source_of(origin) for _, origin in judged))
            entries = [
                Entry(
                    verdict,
                    served.watch.label(sender.source_of(origin)),
                    sender.case_hash(origin, self._case_key),
                    self.settings.case_gap if sender.more_may_come(origin) else 0,
                )
                for verdict, origin in verdicts
            ]
            if entries:
                record(self._database, entries)

        try:
            await self._writing.run(write)
        except LogError:
            self.metrics.count_unrecorded(len(verdicts))
