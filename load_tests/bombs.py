"""What bombs, and the largest files that the default limits accept, cost a running service.

python -m load_tests.bombs [--only WORD] [--no-largest] [--route /v1/explain]
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil
import typer

from benchmarks.tables import check_target, print_table
from load_tests.guards import FLAGS, Service, calibrated, served
from load_tests.originals import dicom
from load_tests.outsized import BOMBS, LARGEST
from oodgate.imaging.isolation import TIMEOUT_SECONDS

_HEADER = "File", "MB", "Refusal", "Seconds", "CPU seconds", "Peak MB"


class Cost(NamedTuple):
    megabytes: float  # of the file
    code: str | None
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # of the worker and its decoding children together


def measure(service: Service, file: bytes, route: str) -> Cost:
    client, worker, _ = service
    client.post(route, content=dicom(np.eye(8, dtype=np.uint8)))  # so that a child is waiting
    start, cpu, peak = time.perf_counter(), _total(worker, _cpu_seconds), 0.0
    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(client.post, route, content=BytesIO(file), timeout=600)
        while True:
            peak = max(peak, _total(worker, lambda process: process.memory_info().rss))
            if wait([sending], 0.02).done:
                break
    seconds, reply = time.perf_counter() - start, sending.result()
    code = None if reply.is_success else reply.json()["error"]["code"]
    return Cost(len(file) / 1e6, code, seconds, _total(worker, _cpu_seconds) - cpu, peak / 1e6)


def _total(worker: psutil.Process, figure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in (worker, *worker.children()):
        with suppress(psutil.NoSuchProcess):
            total += figure(process)
    return total


def _cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:4]))  # with those of children that have ended


def main(only: str = "", largest: bool = True, route: str = "/v1/predict") -> None:
    offered = BOMBS | LARGEST if largest else BOMBS
    cases, costs = {name: case for name, case in offered.items() if only in name}, {}
    for kind in (kind for kind in FLAGS if any(case.guard == kind for case in cases.values())):
        with TemporaryDirectory() as work, served(calibrated(kind, Path(work))) as service:
            for name, case in cases.items():
                if case.guard == kind:
                    costs[name] = measure(service, case.make(), route)
                    typer.echo(f"{name}: {costs[name]}", err=True)
    print_table(_HEADER, [_row(name, costs[name]) for name in cases])
    bombs = [costs[name] for name in cases if name in BOMBS]
    wrong = sum(costs[name].code != case.code for name, case in cases.items())
    slowest = max((cost.seconds for cost in bombs), default=0)
    peak = max((cost.peak_megabytes for cost in bombs), default=0)
    met = [
        check_target("wrong replies", wrong, high=0),
        check_target("seconds of the slowest bomb", slowest, high=TIMEOUT_SECONDS + 5),
        check_target("peak MB of any bomb", peak, high=2500),
    ]
    raise typer.Exit(not all(met))


def _row(name: str, cost: Cost) -> list[str]:
    times = f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}"
    return [name, f"{cost.megabytes:.1f}", cost.code or "", *times, f"{cost.peak_megabytes:.0f}"]


if __name__ == "__main__":
    typer.run(main)
