"""Tuning the PyTorch baseline, and serving it with a load generator."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from cli.background import HOST, running
from load_tests.processes import free_port
from load_tests.speed.client import LoadGenerator, encode_post
from load_tests.speed.comparisons import take_turns, throughput
from load_tests.speed.pytorch_service import save_training_features
from load_tests.speed.workload import Workload
from oodgate.allocator import REUSE_MEMORY
from oodgate.runtime.execution.cores import usable_cores

_TUNING_ROUNDS = 2
_BASELINE = "load_tests.speed.pytorch_service:PyTorchBaseline"
_FORM_TYPE = "multipart/form-data; boundary=part"
_FORM_START = b'--part\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
_FORM_END = b"\r\n--part--\r\n"


class BaselineTuning(NamedTuple):
    """One way to divide the cores among the PyTorch baseline's workers and threads."""

    workers: int
    request_threads: int
    torch_threads: int
    batches: bool  # whether BentoML's adaptive batching is on

    def __str__(self) -> str:
        return (
            f"{self.workers} workers, {self.request_threads} request threads, "
            f"{self.torch_threads} PyTorch threads, {'' if self.batches else 'no '}batching"
        )


def _tunings() -> list[BaselineTuning]:
    """Return the ways of tuning the baseline that are worth trying on this machine."""
    cores = usable_cores()
    return [
        BaselineTuning(workers, request_threads, cores // workers, batches)
        for workers in (1, 2, 4, 8)
        if workers <= cores
        for request_threads, batches in ((1, False), (2, False), (1, True))
    ]


def tune_baseline(
    workload: Workload, files: list[bytes], size: int, yardstick: LoadGenerator
) -> BaselineTuning:
    """Return the tuning with which the baseline answers the most requests a second.

    Each takes turns with the service `yardstick`, which cancels the drift in the machine's speed.
    """

    def relative_throughput(tuning: BaselineTuning) -> float:
        with baseline_service(workload, files, tuning, size) as baseline:
            measurements = partial(throughput, baseline), partial(throughput, yardstick)
            return float(np.mean(np.divide(*take_turns(*measurements, _TUNING_ROUNDS))))

    return max(_tunings(), key=relative_throughput)


@contextmanager
def baseline_service(
    workload: Workload, files: list[bytes], tuning: BaselineTuning, size: int
) -> Iterator[LoadGenerator]:
    """Serve the PyTorch baseline at `size` px, and yield a load generator that sends `files`."""
    save_training_features(workload)
    port = free_port()
    command = [sys.executable, "-m", "bentoml", "serve", _BASELINE]
    requests = [encode_post("/predict", _FORM_START + f + _FORM_END, _FORM_TYPE) for f in files]
    with TemporaryDirectory() as home:
        settings = {"folder": workload.folder, "size": size, **tuning._asdict()}
        environment = os.environ | REUSE_MEMORY | {"BENTOML_HOME": home}  # as oodgate has
        environment |= {f"BASELINE_{name.upper()}": str(value) for name, value in settings.items()}
        server = subprocess.Popen(
            [*command, f"--host={HOST}", f"--port={port}", "--quiet"],
            cwd=Path(__file__).parents[2],
            env=environment,
            stdout=sys.stderr,
        )
        with running(server, port):
            yield LoadGenerator(port, requests)
