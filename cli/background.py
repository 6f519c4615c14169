"""Running `oodgate serve` in a child process, for the demo and the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from oodgate import SetupError

HOST = "127.0.0.1"


@contextmanager
def serving(
    bundle: Path, port: int, *flags: str
) -> Iterator[tuple[subprocess.Popen[bytes], httpx.Client]]:
    """Start `oodgate serve`, yield its process and a client once it is ready, and then stop it."""
    arguments = ["serve", str(bundle), f"--host={HOST}", f"--port={port}", *flags]
    # With -P, a package named `cli` in the user's current folder cannot take the place of ours.
    command = [sys.executable, "-P", "-m", "cli", *arguments]
    server = subprocess.Popen(command, stdout=sys.__stderr__)  # keep its log out of our own output
    with running(server, port) as client:
        yield server, client


@contextmanager
def running(server: subprocess.Popen[bytes], port: int) -> Iterator[httpx.Client]:
    """Yield a client for a BentoML server once it is ready, and then stop the server.

    The caller has started the process. Raises `SetupError` if it exits before it is ready.
    """
    with httpx.Client(base_url=f"http://{HOST}:{port}", trust_env=False, timeout=60) as client:
        try:
            _wait_until_ready(server, client)
            yield client
        finally:
            server.terminate()
            server.wait()


def _wait_until_ready(server: subprocess.Popen[bytes], client: httpx.Client) -> None:
    while server.poll() is None:
        with suppress(httpx.TransportError):
            if client.get("/readyz").is_success:
                return
        time.sleep(0.2)
    raise SetupError("the service stopped; its own message is above")
