"""Measure how memory and time grow over 50,000 requests, and with 100,000 training images.

    python -m load_tests.speed.scaling [--work FOLDER]

`make speed` runs this. The bundle and a verdict's time should hardly grow with the training set,
because the bank of `fusion` has a fixed size.
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import typer

from benchmarks.command import oodgate_command
from benchmarks.tables import check_target, print_table
from load_tests.processes import find_worker
from load_tests.speed.client import LoadGenerator
from load_tests.speed.servers import oodgate_service
from load_tests.speed.timing import median_durations
from load_tests.speed.workload import Workload, write_noise_images
from oodgate import Guard
from oodgate.runtime import Precision

SMALL_SIDE = 32  # pixels
TRAINING_SET_SIZES = (10_000, 100_000)
REQUESTS = 50_000


class CalibrationCost(NamedTuple):
    """What one run of `oodgate calibrate` took, and the guard that it made."""

    training_images: int
    seconds: float
    peak_megabytes: float
    bundle_megabytes: float
    guard: Guard


def worker_megabytes_after(requests: int, server_pid: int, generator: LoadGenerator) -> float:
    """Have a service answer at least `requests` more, and return its worker's resident memory."""
    while requests > 0:
        requests -= len(generator.run_closed_loop(clients=32, seconds=2).answered)
    return float(find_worker(server_pid).memory_info().rss / 1e6)


def check_serving(workload: Workload) -> list[bool]:
    """Measure a worker's start-up time, memory and leakage. Return whether each target is met."""
    flags = "--workers=1", "--device=cpu"
    fp32_bundle = workload.bundle(224, Precision.FP32)
    started_at = time.time()
    with oodgate_service(fp32_bundle, workload.files, *flags) as (pid, generator):
        ready_at = time.time()
        worker_started_at = find_worker(pid).create_time()
        busy_megabytes = worker_megabytes_after(1000, pid, generator)
    fast_bundle = workload.bundle(128, Precision.INT8)
    with oodgate_service(fast_bundle, workload.files, *flags) as (pid, generator):
        before = worker_megabytes_after(REQUESTS // 10, pid, generator)
        after = worker_megabytes_after(REQUESTS, pid, generator)
    print(f"The whole service was ready in {ready_at - started_at:.1f} s")
    print(f"With int8 at 128 px, a worker went from {before:.0f} MB to {after:.0f} MB")
    return [
        check_target("seconds until a worker is ready", ready_at - worker_started_at, high=5),
        check_target("a busy worker's MB", busy_megabytes, high=350),
        check_target(f"MB after {REQUESTS:,} more requests / before", after / before, high=1.05),
    ]


def measure_calibration(workload: Workload, training_images: int) -> CalibrationCost:
    """Run `oodgate calibrate` on so many small training images, and return what it cost."""
    folder = workload.folder
    train = write_noise_images(
        folder / f"small-{training_images}", range(training_images), SMALL_SIDE
    )
    held_out = write_noise_images(folder / "small-held-out", range(10**6, 10**6 + 1000), SMALL_SIDE)
    bundle = folder / f"bundle-{training_images}"
    sets = "--train", train, "--calibration", held_out
    command = oodgate_command("calibrate", workload.model(SMALL_SIDE), *sets, "--out", bundle)
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return CalibrationCost(
        training_images,
        seconds=time.perf_counter() - start,
        peak_megabytes=usage.ru_maxrss * 1024 / 1e6,
        bundle_megabytes=sum(file.stat().st_size for file in bundle.iterdir()) / 1e6,
        guard=Guard.load(bundle),
    )


def check_calibration(workload: Workload) -> list[bool]:
    """Print the cost of calibrating on each size of set. Return whether each target is met."""
    small, large = costs = [measure_calibration(workload, size) for size in TRAINING_SET_SIZES]
    batch = [small.guard.prepare(workload.files[0])]
    verdict_seconds = median_durations([partial(cost.guard.judge, batch) for cost in costs], 5)
    print_table(
        ("Training images", "Seconds", "Peak MB", "Bundle's MB", "A verdict's ms"),
        [
            (
                f"{cost.training_images:,}",
                f"{cost.seconds:.0f}",
                f"{cost.peak_megabytes:.0f}",
                f"{cost.bundle_megabytes:.1f}",
                f"{1000 * seconds:.2f}",
            )
            for cost, seconds in zip(costs, verdict_seconds, strict=True)
        ],
    )
    bundle_growth = large.bundle_megabytes / small.bundle_megabytes
    verdict_growth = verdict_seconds[1] / verdict_seconds[0]
    return [
        check_target("peak MB", large.peak_megabytes, high=2000),
        check_target("time for ten times the images", large.seconds / small.seconds, high=12),
        check_target("bundle's size for ten times the images", bundle_growth, high=1.05),
        check_target("verdict's time for ten times the images", verdict_growth, high=1.05),
    ]


def main(work: Path | None = None) -> None:
    """Check serving and calibration. --work keeps the images and bundles for the next run."""
    with TemporaryDirectory() as scratch:
        workload = Workload((work or Path(scratch)).resolve())
        met = [*check_serving(workload), *check_calibration(workload)]
    raise typer.Exit(not all(met))


if __name__ == "__main__":
    typer.run(main)
