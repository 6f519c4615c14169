"""Decoding in a child process, so that a codec that crashes or hangs costs one image only.

A child serves one image at a time and is kept for the next. `multiprocessing` is not used: its
children run the caller's main script again, and one death fails a pool's other jobs.
"""

import atexit
import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from oodgate.errors import Cause, RefusalError
from oodgate.imaging.image import Image, Limits

TIMEOUT_SECONDS = 30


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "oodgate.imaging.child"],
            cwd=Path(__file__).parents[2],  # finds this package in a bento too, uninstalled
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # the codecs' warnings quote the file
        )

    def ask(self, *job: object) -> Image | RefusalError:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        watchdog = threading.Timer(TIMEOUT_SECONDS, self.process.kill)
        watchdog.start()
        try:
            pickle.dump(job, self.process.stdin)
            self.process.stdin.flush()
            answer: Image | RefusalError = pickle.load(self.process.stdout)
            return answer
        finally:
            watchdog.cancel()

    def close(self) -> None:
        with suppress(OSError), self.process:
            self.process.kill()


_idle: list[_Child] = []
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not share a child's pipes


def decode_in_child(data: bytes, kind: str, limits: Limits) -> Image:
    child = _idle_child()
    try:
        answer = child.ask(data, kind, limits)
    except (OSError, EOFError, pickle.UnpicklingError):
        child.close()
        message = f"the {kind} file is corrupt: its decoder crashed or ran for {TIMEOUT_SECONDS} s"
        raise RefusalError(Cause.CORRUPT_IMAGE, message) from None
    _idle.append(child)
    if isinstance(answer, RefusalError):
        raise answer
    return answer


def _idle_child() -> _Child:
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None:
            child.close()
        return child
    return _Child()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
