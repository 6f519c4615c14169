"""Real programs, run on loopback for as long as a test needs them."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families


def missing(what):
    """A user's run skips what CI must have."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or missing(name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if result := condition():
                return result
        time.sleep(0.1)
    pytest.fail(f"still waiting after {seconds} s")


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx.Client
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    @property
    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if "--worker-id" in child.cmdline()]

    def send(self, files, source=None, case=None):
        """One request for each file. Gives the replies' bodies."""
        headers = {k: v.encode() for k, v in (("X-Source", source), ("X-Case", case)) if v}
        return [self.client.post("/v1/predict", content=f, headers=headers).json() for f in files]

    def source(self, name):
        sources = self.client.get("/v1/shift").json()["sources"]
        return next(status for status in sources if status["source"] == name)

    def kill(self):
        for process in (psutil.Process(self.process.pid), *self.workers):
            process.kill()

    def metric(self, name, **labels):
        """The sum over the series that have these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def running(command, port, *, ready="/readyz", env=None, cwd=None):
    with (
        NamedTemporaryFile() as log,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            limits=httpx.Limits(max_keepalive_connections=0),  # so that each worker gets some
            timeout=60,
            trust_env=False,
        ) as client,
        subprocess.Popen(
            [str(part) for part in command],
            env=os.environ | (env or {}),
            cwd=cwd,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as process,
    ):
        server = Server(process, client, Path(log.name))
        try:
            wait_for(lambda: process.poll() is not None or client.get(ready).is_success)
            assert process.poll() is None, server.log
            yield server
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def serving(bundle, *flags, under=(), **options):
    """`under` is a command that runs the service, as strace does."""
    port = free_port()
    command = [*under, sys.executable, "-m", "cli", "serve", bundle, f"--port={port}", *flags]
    return running(command, port, **options)
