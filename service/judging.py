"""One bundle's work on files: decoding in parallel, then forward passes that requests share."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from oodgate import Guard, RefusalError, Verdict
from oodgate.guard import Prepared
from oodgate.imaging import Origin
from oodgate.runtime.network import batches
from service.batcher import Batcher
from service.metrics import Metrics, Stopwatch

Outcome = Verdict | RefusalError
Judged = tuple[Outcome, Origin]

_FEWEST_DECODERS = 4  # so that a large image holds up no other


class Judge:
    def __init__(self, guard: Guard, metrics: Metrics, cores: int) -> None:
        self._guard, self._metrics = guard, metrics
        self._decoders = ThreadPoolExecutor(max(cores, _FEWEST_DECODERS), "decode")
        self._model = ThreadPoolExecutor(1, "model")
        self._passes = Batcher(self._run, guard.batch_size)

    async def __call__(self, files: list[bytes], stopwatch: Stopwatch) -> list[Judged]:
        """A long request queues a part at a time, so that short ones get their turn."""
        loop, judged = asyncio.get_running_loop(), []
        for part in batches(files):
            with stopwatch.stage("decode"):
                jobs = [loop.run_in_executor(self._decoders, self._guard.prepare, f) for f in part]
                prepared = [await job for job in jobs]
            with stopwatch.stage("model"):
                turns = [(self._passes.submit(image), image.origin) for image in prepared]
                judged += [(await turn, origin) for turn, origin in turns]
        return judged

    async def _run(self, batch: list[Prepared]) -> list[Outcome]:
        loop = asyncio.get_running_loop()
        outcomes = await loop.run_in_executor(self._model, self._guard.judge, batch)
        self._metrics.count_batch(sum(isinstance(outcome, Verdict) for outcome in outcomes))
        return outcomes
