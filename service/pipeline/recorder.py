"""Writing verdicts and refusals to the decision log before they are answered."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

from oodgate import RefusalError, Verdict
from oodgate.errors import LogError
from oodgate.imaging import Origin
from service.drift.monitor import DriftMonitor
from service.log import LogThread
from service.log.state_folder import ServiceLog
from service.log.subgroups import OTHER_SUBGROUPS, SubgroupCap, may_identify
from service.log.writing import Entry, LeftOutImages, RefusalEntry, record_refusals, record_verdicts
from service.metrics.source_labels import SourceLabels
from service.metrics.traffic import Metrics
from service.pipeline.batcher import Batcher
from service.pipeline.decisions import label_chance
from service.pipeline.inference import FileResult
from service.pipeline.sender import Sender, on_one_line
from service.settings import Settings
from service.shift.source_cap import SourceCap


class JudgedRequest(NamedTuple):
    """A request whose files have been judged. It has one result and one hash for each file.

    A request that was refused as a whole has that refusal as its one result.
    """

    source_cap: SourceCap
    drift: DriftMonitor
    sender: Sender
    results: list[FileResult]
    image_hashes: list[str | None]
    arrived: float

    @property
    def judged_sources(self) -> list[str]:
        """The source of each file that got a verdict."""
        judged = [result for result in self.results if isinstance(result.outcome, Verdict)]
        return [self.sender.source_of(result.origin) for result in judged]


class Recorder:
    """Records each request's results. Requests that finish together share one transaction.

    `labels` holds the labels of each model's sources, under the model's name.
    """

    def __init__(
        self,
        log: ServiceLog,
        settings: Settings,
        metrics: Metrics,
        labels: Mapping[str, SourceLabels],
    ) -> None:
        self._log = log
        self._settings = settings
        self._metrics = metrics
        self._labels = labels
        self._subgroup_cap = SubgroupCap(log.database, settings.max_subgroups)
        self._thread = LogThread("record verdicts", timeout_seconds=3)
        self._batcher = Batcher(self._record_batch, max_size=settings.max_queue)

    async def record(self, request: JudgedRequest) -> None:
        """Write the request's results. If the log fails, count its verdicts as unrecorded."""
        await self._batcher.submit(request)

    async def _record_batch(self, requests: list[JudgedRequest]) -> list[None]:
        try:
            tallies = await self._thread.run(partial(self._write, requests))
        except LogError:
            self._metrics.count_unrecorded(sum(len(each.judged_sources) for each in requests))
        else:
            for tally in tallies:
                label = self._labels[tally.model].for_watched(tally.source)
                self._metrics.count_left_out(
                    label, tally.uncounted, tally.repeated, model=tally.model
                )
        return [None] * len(requests)

    def _write(self, requests: list[JudgedRequest]) -> list[LeftOutImages]:
        for request in requests:
            request.source_cap.register(request.judged_sources)
        tallies = []
        by_request = [list(self._entries(request)) for request in requests]
        if entries := [entry for some in by_request for entry in some]:
            tallies = record_verdicts(self._log.database, entries)
            self._log.identity.add_recorded(len(entries))
            for request, some in zip(requests, by_request, strict=True):
                request.drift.keep(some)
        if refusals := [refusal for request in requests for refusal in self._refusals(request)]:
            record_refusals(self._log.database, refusals)
        return tallies

    def _entries(self, request: JudgedRequest) -> Iterator[Entry]:
        sender = request.sender
        for result, image_hash in zip(request.results, request.image_hashes, strict=True):
            outcome, origin = result.outcome, result.origin
            if isinstance(outcome, Verdict):
                source = sender.source_of(origin)
                watched_name = request.source_cap.watched_name(source)
                yield Entry(
                    verdict=outcome,
                    source=source,
                    case_hash=sender.case_hash(origin, self._log.case_key),
                    case_gap=self._settings.case_gap if sender.more_may_come(origin) else 0,
                    watched_as=None if watched_name == source else watched_name,
                    model=request.source_cap.model,
                    image_hash=image_hash,
                    arrived=request.arrived,
                    label_chance=label_chance(result),
                    subgroups=self._subgroups(sender, origin),
                    software=on_one_line(origin.software or "") or None,
                    protocol=on_one_line(origin.protocol or "") or None,
                    texture=result.texture,
                )

    def _refusals(self, request: JudgedRequest) -> Iterator[RefusalEntry]:
        sender, model = request.sender, request.source_cap.model
        for outcome, origin, *_ in request.results:
            if isinstance(outcome, RefusalError):
                is_named = sender.case or origin.study
                case_hash = sender.case_hash(origin, self._log.case_key) if is_named else None
                yield RefusalEntry(sender.source_of(origin), outcome.code, case_hash, model)

    def _subgroups(self, sender: Sender, origin: Origin) -> dict[str, str] | None:
        subgroups: dict[str, str | None] = {}
        if self._settings.dicom_subgroups:
            subgroups = {"sex": origin.sex, "age": origin.age_band}
        if name := sender.subgroup:
            is_id = may_identify(name, [sender.case, origin.patient])
            subgroups["group"] = OTHER_SUBGROUPS if is_id else self._subgroup_cap.logged_name(name)
        return {kind: value for kind, value in subgroups.items() if value} or None
