"""Send a file to a child process to decode, so that a codec that crashes or hangs costs one image.

A child decodes one file at a time, and is kept for the next. `multiprocessing` does not suit: its
children run the caller's main script again, and when one dies, a pool's other jobs fail too.
"""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from oodgate.allocator import REUSE_MEMORY
from oodgate.errors import DecoderError, RefusalCode, RefusalError
from oodgate.imaging.image import Image
from oodgate.imaging.limits import Limits
from oodgate.imaging.sandbox.messages import PICKLE_PROTOCOL, Job, Message, Scanner, Status

TIMEOUT_SECONDS = 30

_PROGRAM = "oodgate.imaging.sandbox.child"
_ENVIRONMENT = REUSE_MEMORY | {"OPENBLAS_NUM_THREADS": "1"}
# A process gets these signals for what it did itself. Any other comes from outside.
_CRASH_SIGNALS = {
    signal.SIGABRT,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
    signal.SIGSEGV,
    signal.SIGTRAP,
}


class _Child:
    """One running sandbox process, and the pipes to it."""

    def __init__(self) -> None:
        self._status = Status.STARTING
        self._timed_out = False
        childs_input, self._jobs = _open_socket_pair()
        self._messages, childs_output = _open_socket_pair()
        # Ctrl-C or a shutdown signals the whole process group, while requests are still to be
        # finished. So the child inherits a mask that blocks those signals from its start, and it
        # ends when its input is closed.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-m", _PROGRAM],
                cwd=Path(__file__).parents[3],  # in a bento, this package is not installed
                env=os.environ | _ENVIRONMENT,
                stdin=childs_input,
                stdout=childs_output,
                stderr=subprocess.DEVNULL,  # the codecs' warnings quote the file
            )
        except OSError as error:
            self._jobs.close()
            self._messages.close()
            message = f"the process that decodes images cannot be started: {error.strerror}"
            raise DecoderError(message) from error
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            childs_input.close()
            childs_output.close()

    def decode(self, job: Job) -> Image:
        """Return a job's image, or raise. If the process survives, it is kept for reuse."""
        self._timed_out = False  # the last job's timer may have fired just after its answer
        timer = threading.Timer(job.timeout_seconds, self._time_out)
        timer.start()
        try:
            answer, scanner = self._exchange(job)
        finally:
            timer.cancel()
        if answer is not None:
            _idle.append(self)
        if isinstance(answer, Image):
            return answer
        error = answer or self._explain_end(job)
        error.scanner = scanner
        raise error

    def close(self) -> None:
        self.process.kill()
        self._wait_for_end()

    def _exchange(self, job: Job) -> tuple[Image | RefusalError | None, str | None]:
        """Send a job. Return its answer, or None if the process ended, and the file's scanner."""
        with suppress(OSError):  # a process that has ended may still have left messages to read
            pickle.dump(job, self._jobs, PICKLE_PROTOCOL)
            self._jobs.flush()
        scanner = None
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            while True:
                message: Message = pickle.load(self._messages)
                if isinstance(message, Status):
                    self._status = message
                elif isinstance(message, Scanner):
                    scanner = message.name
                else:
                    return message, scanner
        self._wait_for_end()  # killing it would hide its exit status
        return None, scanner

    def _explain_end(self, job: Job) -> RefusalError | DecoderError:
        """Return a refusal if the job's file ended the process, and otherwise a `DecoderError`."""
        status = self.process.returncode
        corrupt = f"the {job.format_name} file is corrupt"
        if status < 0 and -status not in _CRASH_SIGNALS and not self._timed_out:
            return DecoderError(
                f"the process that decodes images was killed from outside, by signal {-status}; "
                "the machine may be short of memory"
            )
        if self._status is Status.STARTING:
            return DecoderError(
                "the process that decodes images fails as it starts; "
                f"to see why, run `python -m {_PROGRAM}`"
            )
        if self._timed_out:
            message = f"{corrupt}: its decoder ran for {job.timeout_seconds} s"
            return RefusalError(RefusalCode.CORRUPT_IMAGE, message)
        return RefusalError(RefusalCode.CORRUPT_IMAGE, f"{corrupt}: its decoder crashed")

    def _time_out(self) -> None:
        self._timed_out = True
        self.process.kill()

    def _wait_for_end(self) -> None:
        with suppress(OSError), self._messages, self._jobs:  # leaving the block closes them
            pass
        self.process.wait()


def _open_socket_pair() -> tuple[BinaryIO, BinaryIO]:
    """Return the reading and the writing end of a socket pair, which is faster than a real pipe."""
    reading, writing = socket.socketpair()
    for end in (reading, writing):
        end.setblocking(True)  # whatever default timeout the program has set
    return os.fdopen(reading.detach(), "rb"), os.fdopen(writing.detach(), "wb")


_idle: list[_Child] = []
os.register_at_fork(after_in_child=_idle.clear)  # two processes must not share a child's pipes


def decode_in_sandbox(data: bytes, format_name: str, limits: Limits, *, stacks: bool) -> Image:
    """Decode a file in a child process. A crash or a timeout there refuses the file as corrupt.

    If the child is killed from outside or does not start, a new one is tried. If that fails in
    such a way too, this raises `DecoderError`.
    """
    # A second for each MiB of a stack is ample: JPEG 2000, the slowest codec, reads several.
    timeout_seconds = TIMEOUT_SECONDS + (len(data) // 2**20 if stacks else 0)
    job = Job(data, format_name, limits, stacks, timeout_seconds)
    with suppress(DecoderError):
        return _take_child().decode(job)
    return _Child().decode(job)


def _take_child() -> _Child:
    """Take an idle child that is still alive, or else start a new one."""
    with suppress(IndexError):
        while (child := _idle.pop()).process.poll() is not None:
            child.close()
        return child
    return _Child()


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()
