"""The pipeline, which takes files from any adapter, judges them, and records the verdicts."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from oodgate import RefusalCode, RefusalError, Verdict
from oodgate.errors import LogError
from oodgate.imaging import Origin
from oodgate.maps import HeatMap
from service.log import Database, LogThread
from service.log.model_names import ModelNames, names_in_log
from service.log.reading import QUERY_TIMEOUT_SECONDS
from service.log.retention import delete_expired
from service.log.schema import DEFAULT_MODEL
from service.log.state_folder import ServiceLog
from service.metrics.source_labels import SourceLabels
from service.metrics.traffic import Metrics, Stopwatch
from service.performance import maintenance as performance
from service.pipeline.decisions import Audit, hold_for_alarm
from service.pipeline.following import SiteFollower
from service.pipeline.inference import FileResult
from service.pipeline.recorder import JudgedRequest, Recorder
from service.pipeline.request_queue import RequestQueue
from service.pipeline.sender import Sender, hash_case_name
from service.pipeline.served import ServedModel, ServedModels
from service.pipeline.shadow import ShadowQueue
from service.pipeline.watchdog import Watchdog
from service.settings import Settings
from service.shift.status import Alarm, Shift
from service.shift.store import hand_over_alarms

Result = TypeVar("Result")

_MAINTENANCE_INTERVAL_SECONDS = 5
_FOLLOWING_INTERVAL_SECONDS = 1
_SHADOWS_SHARE_OF_QUEUE_BYTES = 0.25

logger = logging.getLogger("bentoml.oodgate")


class Pipeline:
    """All that one worker does with a file once an adapter has received it.

    It serves the bundle or the site file that `settings` names. `site` and `models` are those of
    this moment. The models share the queue, the decision log and the metrics, and each has its own
    alarms. A method that is given no `model` means the first, and raises `UnknownModelError` for a
    name that is not served. `SiteFollower` explains `last_good_site`.

    Making one reads the open alarms from the log, so that its first verdict already heeds them.
    """

    def __init__(self, settings: Settings, last_good_site: Path | None = None) -> None:
        self.settings = settings
        self.metrics = Metrics(by_model=settings.site_file is not None)
        self.queue = RequestQueue(settings.max_queue)

        self._follower = SiteFollower(settings, last_good_site)
        loaded = self._follower.load_first()
        first_bundle_id = next(iter(loaded.models.values())).guard.bundle_id
        self.log = ServiceLog(settings, first_bundle_id, on_loss=self.metrics.count_log_loss)
        self._database = self.log.database
        self._labels = defaultdict[str, SourceLabels](partial(SourceLabels, settings.max_sources))
        self._audit = Audit(settings.audit, self.log.case_key)
        self._recorder = Recorder(self.log, settings, self.metrics, self._labels)
        shadow_bytes = int(_SHADOWS_SHARE_OF_QUEUE_BYTES * settings.max_queue_bytes)
        self._shadows = ShadowQueue(self.queue, self._database, self.metrics, shadow_bytes)
        # Prometheus waits 10 s for a scrape, which includes an update of the shift alarm.
        self._alarm_thread = LogThread("keep the shift alarm", timeout_seconds=5)
        self._query_thread = LogThread("read the log", QUERY_TIMEOUT_SECONDS)
        self._writing_thread = LogThread("write to the log", QUERY_TIMEOUT_SECONDS)

        self.site = loaded.site
        self.models = ServedModels(settings, self._database, self.metrics)
        self.models.switch_to(self.models.prepare(loaded))
        self._alarm_thread.try_blocking(partial(self._load_alarms, dict(self.models)))

    @property
    def site_problem(self) -> str | None:
        """Why the last change to the site file or a bundle was refused, until that is put right."""
        return self._follower.problem

    @property
    def watchdogs(self) -> list[Watchdog]:
        """The watchdog of each bundle that answers. A shadow has no part in a worker's health."""
        models = self.models.values()
        return list({each.watchdog for model in models for each in model.inferences})

    def served(self, model: str | None = None) -> ServedModel:
        """Return a model as it is served at this moment, as `ServedModels.find` does."""
        return self.models.find(model)

    def names_in_log(self, model: str) -> ModelNames:
        """Return the names of a model's rows in the log, as `service.log.model_names` explains."""
        is_first = model == self.served().name and DEFAULT_MODEL not in self.models
        return names_in_log(model, is_first=is_first)

    async def judge(
        self,
        files: list[bytes],
        sender: Sender,
        *,
        model: str | None = None,
        with_masks: bool = False,
        stopwatch: Stopwatch | None = None,
    ) -> list[FileResult]:
        """Return a verdict or a refusal for each file, in order.

        Before a verdict is returned, it is in the log or counted as missing from it. Raises
        `RefusalError` if the queue is full.
        """
        served, stopwatch = self.served(model), stopwatch or Stopwatch()
        arrived = time.time() - sum(stopwatch.seconds.values())
        with self.queue.place():
            results = await served.judge(files, sender, stopwatch, with_masks)
        results = [self._decide(served, sender, result) for result in results]
        source_cap = served.monitor.source_cap
        hashes = sender.image_hashes(files, self.log.case_key)
        request = JudgedRequest(source_cap, served.drift, sender, results, hashes, arrived)
        await self._recorder.record(request)
        stopwatch.lap("log")

        labels = [self._count(served, sender, result) for result in results]
        self.metrics.count_stages(labels[0], stopwatch, model=served.name)
        if served.shadow:
            self._shadows.offer(served.shadow, files, results)
        return results

    async def explain(
        self,
        file: bytes,
        sender: Sender,
        render: Callable[[Verdict, HeatMap], Result],
        *,
        model: str | None = None,
    ) -> Result:
        """Make a file's heat map, and return what `render` makes of it. Nothing is recorded.

        `render` runs off the event loop. Raises `RefusalError` or `NotInBundleError`.
        """
        served = self.served(model)
        with self.queue.place():
            return await served.explain(file, sender, render)

    async def record_refusal(
        self, sender: Sender, refusal: RefusalError, *, model: str | None = None
    ) -> None:
        """Count and log a request that was refused as a whole, before any file was judged."""
        served, result = self.served(model), FileResult(refusal, Origin())
        self._count(served, sender, result)
        if refusal.code is not RefusalCode.OVERLOADED:  # shedding load must cost next to nothing
            source_cap = served.monitor.source_cap
            request = JudgedRequest(source_cap, served.drift, sender, [result], [None], time.time())
            await self._recorder.record(request)

    async def shift(self, *, model: str | None = None) -> Shift:
        """Update the shift alarm from the log, and return the state of each source."""
        served, models = self.served(model), dict(self.models)

        def check_and_update() -> Shift:
            self._load_alarms(models)
            self.log.check()
            shift = served.monitor.update()
            served.known_alarms.remember(shift)
            return served.drift.update(shift)

        try:
            shift = await self._alarm_thread.run(check_and_update)
        except LogError:
            shift = served.monitor.report_log_down()
        sources = []
        for status in shift.sources:
            guard = served.guard_for(status.source)
            label = self._labels[served.name].for_watched(status.source)
            self.metrics.start_series(guard, label, model=served.name)
            sources.append(status.model_copy(update={"may_be_unfit": guard.manifest.may_be_unfit}))
        identity = self.log.identity
        return shift.model_copy(
            update={
                "sources": sources,
                "case_key_mismatch": identity.key_mismatch,
                "warnings": [*identity.warnings(), *shift.warnings],
            }
        )

    async def acknowledge(
        self,
        source: str,
        operator: str | None,
        note: str | None,
        *,
        alarm_id: str | None = None,
        model: str | None = None,
    ) -> Alarm | None:
        """End a source's alarm and return it, as `ShiftMonitor.acknowledge` does."""
        served = self.served(model)

        def end_alarm() -> Alarm | None:
            if alarm := served.monitor.acknowledge(source, operator, note, alarm_id):
                served.known_alarms.release(source)
            return alarm

        return await self._alarm_thread.run(end_alarm)

    async def read_log(self, query: Callable[[Database], Result]) -> Result:
        """Run a query on the decision log. Raises `LogError` if the log fails or times out."""
        return await self._query_thread.run(partial(query, self._database))

    async def write_log(self, work: Callable[[Database], Result]) -> Result:
        """Run work that writes to the log, as `read_log` does. No slow query holds it up."""
        return await self._writing_thread.run(partial(work, self._database))

    def case_hash(self, name: str) -> str:
        """Return the keyed hash under which the log knows the case of this name."""
        return hash_case_name(name, self.log.case_key)

    async def run_maintenance(self) -> None:
        """Repeat all that `maintain_once` does until cancelled, each part on its own clock."""
        await asyncio.gather(
            _repeat(self._update_alarms, _MAINTENANCE_INTERVAL_SECONDS),
            _repeat(self._tend_log, _MAINTENANCE_INTERVAL_SECONDS),
            _repeat(partial(self._follow_site, must_settle=True), _FOLLOWING_INTERVAL_SECONDS),
        )

    async def maintain_once(self) -> None:
        """Raise alarms, update the figures, delete expired rows and load what has changed."""
        await self._update_alarms()
        await self._tend_log()
        await self._follow_site(must_settle=False)

    def close(self) -> None:
        """Close the connections to the decision log."""
        self._database.close()

    async def _update_alarms(self) -> None:
        for served in list(self.models.values()):
            await self.shift(model=served.name)

    async def _tend_log(self) -> None:
        for name, served in list(self.models.items()):
            for guard in served.guards:
                with suppress(LogError):
                    await self.write_log(partial(performance.update, guard=guard, model=name))
        with suppress(LogError):
            await self.write_log(
                partial(delete_expired, retention_days=self.settings.retention_days)
            )

    async def _follow_site(self, *, must_settle: bool) -> None:
        if not self.settings.follows_changes:
            return
        loaded = await asyncio.to_thread(self._follower.load_if_changed, must_settle=must_settle)
        if loaded is None:
            return
        await self._update_alarms()  # a bundle's cases are no longer counted once it is replaced
        models = self.models.prepare(loaded)
        with suppress(LogError):  # a model that comes back may have open alarms to heed
            await self._alarm_thread.run(partial(self._load_alarms, models))
        self.site = loaded.site
        self.models.switch_to(models)

    def _decide(self, served: ServedModel, sender: Sender, result: FileResult) -> FileResult:
        """Complete the guard's decision with what only the service knows."""
        verdict, origin = result.outcome, result.origin
        if not isinstance(verdict, Verdict):
            return result
        source = sender.source_of(origin)
        if reason := served.known_alarms.reason_to_hold(source):
            return result._replace(outcome=hold_for_alarm(verdict, reason))
        case_hash = sender.case_hash(origin, self.log.case_key)
        return self._audit.draw(result, case_hash, drifting=served.drift.is_drifting(source))

    def _count(self, served: ServedModel, sender: Sender, result: FileResult) -> str:
        """Count a file's verdict or refusal in the metrics, and return its source's label."""
        source, labels = sender.source_of(result.origin), self._labels[served.name]
        watched_name = served.monitor.source_cap.watched_name(source)
        if isinstance(result.outcome, RefusalError):
            label = labels.for_refusal(source, watched_name, is_scanner=not sender.source)
        else:
            label = labels.for_verdict(source, watched_name)
        guard = served.guard_for(source)
        self.metrics.count_outcome(guard, label, result.outcome, model=served.name)
        return label

    def _load_alarms(self, models: Mapping[str, ServedModel]) -> None:
        """Give each alarm to its model, and read the open ones if the log has not answered yet."""
        if DEFAULT_MODEL not in models:
            bundle_ids = {name: served.guard.bundle_id for name, served in models.items()}
            hand_over_alarms(self._database, bundle_ids)
        for served in models.values():
            served.known_alarms.load_once()


async def _repeat(task: Callable[[], Awaitable[None]], interval_seconds: float) -> None:
    while True:
        try:
            await task()
        except Exception:
            logger.exception("Maintenance failed, and will be tried again")
            await asyncio.sleep(_MAINTENANCE_INTERVAL_SECONDS)
        else:
            await asyncio.sleep(interval_seconds)
