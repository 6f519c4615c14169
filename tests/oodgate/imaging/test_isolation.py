import signal
import threading

import numpy as np
import psutil
import pytest

from oodgate import Limits, RefusalError
from oodgate.imaging import decode, isolation
from tests.support.dicoms import dicom

FILE = dicom(np.arange(12, dtype=np.uint8).reshape(3, 4))


@pytest.fixture
def child():
    """The process that will get the next file."""
    decode(FILE, Limits())
    return isolation._idle[-1].process


def test_a_decoder_that_crashes_costs_one_image(child):
    child.send_signal(signal.SIGSTOP)
    child.send_signal(signal.SIGABRT)  # which it meets on waking, in the middle of the job
    threading.Timer(0.3, child.send_signal, [signal.SIGCONT]).start()
    with pytest.raises(RefusalError, match="decoder crashed"):
        decode(FILE, Limits())
    assert decode(FILE, Limits()).values.sum() == 66


def test_a_decoder_that_hangs_is_killed(child, monkeypatch):
    monkeypatch.setattr(isolation, "TIMEOUT_SECONDS", 0.1)
    child.send_signal(signal.SIGSTOP)
    with pytest.raises(RefusalError, match=r"ran for 0\.1 s"):
        decode(FILE, Limits())
    assert child.poll() == -signal.SIGKILL


def test_a_decoder_that_died_while_idle_costs_nothing(child):
    child.kill()
    child.wait()
    assert decode(FILE, Limits()).values.sum() == 66


def test_an_idle_decoder_does_not_keep_a_scan(child):
    before = psutil.Process(child.pid).memory_info().rss
    scan = dicom(np.ones((200, 512, 512), np.uint8), "MONOCHROME2")
    decode(scan, Limits(), stacks=True)
    decode(FILE, Limits())
    assert psutil.Process(child.pid).memory_info().rss - before < len(scan) / 2
