"""Measure oodgate's speed as ratios to the bare model and to the PyTorch baseline service.

    python -m load_tests.speed.ratios [--work FOLDER] [--only PART]

`make speed` runs this. It takes nearly an hour, and prints each ratio as it comes. `in_process`
defines the bare model and the guarded graph, `pytorch_service` the baseline, and `comparisons` how
a ratio is measured. The 99th percentiles of latency are measured under Poisson arrivals.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from pydicom import uid

from benchmarks.command import run_oodgate
from benchmarks.engines import BF16, ENGINES, FP32, Engine
from benchmarks.tables import print_header, print_row
from load_tests.speed.baseline import baseline_service, tune_baseline
from load_tests.speed.client import LoadGenerator
from load_tests.speed.comparisons import (
    HEADER,
    ROUNDS,
    SECONDS,
    Measurement,
    Ratio,
    one_client_milliseconds,
    take_turns,
    throughput,
)
from load_tests.speed.in_process import InProcessJobs
from load_tests.speed.large_pictures import photograph, radiograph_as_dicom, radiograph_as_png
from load_tests.speed.servers import encode_prediction, oodgate_service
from load_tests.speed.timing import calls_per_second, median_durations
from load_tests.speed.workload import (
    CALIBRATION_IMAGES,
    TRAINING_IMAGES,
    Workload,
    write_noise_images,
)
from oodgate.runtime import Precision
from oodgate.runtime.execution.cores import usable_cores
from oodgate.runtime.execution.openvino_session import cpu_flags

GRAPH_TARGETS = {Precision.FP32: 1.05, Precision.INT8: 1.12, Precision.BF16: 1.2}
CALIBRATION_ROUNDS = 3


def graph_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare a forward pass of the guarded graph with one of the bare model, in each precision."""
    for engine in ENGINES:
        jobs = InProcessJobs(workload, 224, *engine)
        passes = jobs.guarded_graph(), jobs.bare_model()
        rounds = [median_durations(passes, SECONDS) for _ in range(ROUNDS)]
        guarded, bare = 1000 * np.transpose(rounds)
        name = f"Guarded graph / bare model, {engine}"
        yield Ratio(name, guarded, bare, "ms", high=GRAPH_TARGETS[engine.precision])


def service_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare the service's latency and throughput with those of the bare model."""
    jobs = InProcessJobs(workload, 224, *FP32)
    decode_and_model = jobs.decode, jobs.bare_model()
    with _cpu_service(workload, 224, FP32) as service:
        latencies = take_turns(
            partial(one_client_milliseconds, service),
            lambda: 1000 * sum(median_durations(decode_and_model, SECONDS)),
        )
        yield Ratio("One client's latency / decode + bare model", *latencies, "ms", high=1.15)
        bare = partial(jobs.throughput_meter(), SECONDS)
        yield _throughput_ratio("fp32 / bare model", service, bare, 0.8)


def precision_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare each engine's throughput with that of fp32, and the best with the baseline's."""
    gains = {}
    for size in (128, 224):
        with _cpu_service(workload, size, FP32) as fp32:
            for engine in ENGINES[1:]:
                with _cpu_service(workload, size, engine) as service:
                    name, target = f"{engine} / fp32, at {size} px", _least_gain(engine)
                    ratio = _throughput_ratio(name, service, partial(throughput, fp32), target)
                gains[size, engine] = ratio.median
                yield ratio
    best = max(ENGINES[1:], key=lambda engine: gains[224, engine])
    with _cpu_service(workload, 224, FP32) as fp32, _cpu_service(workload, 224, best) as fastest:
        tuning = tune_baseline(workload, workload.files, 224, yardstick=fp32)
        with baseline_service(workload, workload.files, tuning, 224) as baseline:
            tuned = partial(throughput, baseline)
            yield _throughput_ratio(f"fp32 / tuned PyTorch baseline ({tuning})", fp32, tuned, 1.3)
            yield _throughput_ratio(f"{best} / tuned PyTorch baseline", fastest, tuned, 5)


def large_picture_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare latency on large and small files, and DICOM throughput with the baseline's."""
    small = write_noise_images(workload.folder / "small", range(CALIBRATION_IMAGES), side=128)
    radiographs = [radiograph_as_dicom(seed) for seed in range(4)]
    with _cpu_service(workload, 128, FP32) as service:

        def latency_on(files: Iterable[bytes]) -> Measurement:
            return partial(one_client_milliseconds, service.sending(map(encode_prediction, files)))

        on_small = latency_on(path.read_bytes() for path in small.iterdir())
        for name, files, target in (
            ("3,000 px raw DICOM", radiographs, 5),
            ("3,000 px JPEG 2000 DICOM", [radiograph_as_dicom(0, uid.JPEG2000Lossless)], np.inf),
            ("3,000 px 16-bit PNG", [radiograph_as_png(0)], np.inf),
            ("12-megapixel JPEG", [photograph(0)], np.inf),
        ):
            latencies = take_turns(latency_on(files), on_small)
            yield Ratio(f"Latency, {name} / 128 px JPEG", *latencies, "ms", high=target)
        ours = service.sending(map(encode_prediction, radiographs))
        tuning = tune_baseline(workload, radiographs, 128, yardstick=ours)
        with baseline_service(workload, radiographs, tuning, 128) as baseline:
            name = f"raw DICOM / tuned PyTorch baseline with pydicom ({tuning})"
            yield _throughput_ratio(name, ours, partial(throughput, baseline), 3)


def overload_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare the service's 99th percentile of latency at 200% and at 80% of its capacity."""
    rounds = []
    with _cpu_service(workload, 224, FP32) as generator:
        for _ in range(ROUNDS):
            capacity = throughput(generator)
            at_80 = generator.run_open_loop(0.8 * capacity, 3 * SECONDS)
            at_200 = generator.run_open_loop(2 * capacity, 3 * SECONDS)
            groups = at_200.answered, at_200.refused, at_80.answered
            rounds.append([1000 * np.percentile(latencies, 99) for latencies in groups])
    answers, refusals, usual = np.transpose(rounds)
    yield Ratio("p99 of answers at twice the capacity / at 80%", answers, usual, "ms", high=5)
    yield Ratio("p99 of refusals at twice the capacity / of answers at 80%", refusals, usual, "ms")


def calibration_ratios(workload: Workload) -> Iterator[Ratio]:
    """Compare the time of `oodgate calibrate` with that of only decoding and running its images."""
    jobs = InProcessJobs(workload, 224, *FP32)
    measure_throughput = jobs.throughput_meter()
    images = TRAINING_IMAGES + CALIBRATION_IMAGES

    def measure_bare_seconds() -> float:
        decoding = images / calls_per_second(jobs.decode, SECONDS, usable_cores())
        return decoding + images / measure_throughput(2 * SECONDS)

    bare_seconds, seconds = [measure_bare_seconds()], []
    for _ in range(CALIBRATION_ROUNDS):
        start = time.perf_counter()
        run_oodgate(*workload.calibrate_arguments(224, workload.folder / "timed"))
        seconds.append(time.perf_counter() - start)
        bare_seconds.append(measure_bare_seconds())
    # Each run is compared with the mean of the measurements just before and just after it.
    bare_means = np.add(bare_seconds[:-1], bare_seconds[1:]) / 2
    yield Ratio("`calibrate` / decode + bare model", np.array(seconds), bare_means, "s", high=1.3)


def _throughput_ratio(name: str, service: LoadGenerator, other: Measurement, low: float) -> Ratio:
    throughputs = take_turns(partial(throughput, service), other)
    return Ratio(f"Throughput, {name}", *throughputs, "a second", low=low)


def _least_gain(engine: Engine) -> float:
    """Return the target for an engine's throughput over that of fp32. bf16 has one only on AMX."""
    return 2 if engine != BF16 or "amx_bf16" in cpu_flags() else 0


@contextmanager
def _cpu_service(workload: Workload, size: int, engine: Engine) -> Iterator[LoadGenerator]:
    bundle = workload.bundle(size, *engine)
    with oodgate_service(bundle, workload.files, f"--device={engine.device}") as (_, generator):
        yield generator


class Part(StrEnum):
    """A group of ratios that `--only` can select."""

    GRAPH = auto()
    SERVICE = auto()
    PRECISION = auto()
    LARGE = auto()
    OVERLOAD = auto()
    CALIBRATE = auto()


_RATIOS_OF_PART = {
    Part.GRAPH: graph_ratios,
    Part.SERVICE: service_ratios,
    Part.PRECISION: precision_ratios,
    Part.LARGE: large_picture_ratios,
    Part.OVERLOAD: overload_ratios,
    Part.CALIBRATE: calibration_ratios,
}


def main(work: Path | None = None, only: Part | None = None) -> None:
    """Print the table of ratios. --work keeps the images and bundles for the next run."""
    parts = [only] if only else list(Part)
    met = []
    print_header(HEADER)
    with TemporaryDirectory() as scratch:
        workload = Workload((work or Path(scratch)).resolve())
        for ratio in (ratio for part in parts for ratio in _RATIOS_OF_PART[part](workload)):
            print_row(ratio.table_row())
            met.append(ratio.meets_target)
    raise typer.Exit(not all(met))


if __name__ == "__main__":
    typer.run(main)
