"""Clients that keep a service busy while something happens to it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from threading import Event

import httpx
import pytest

from service.log import Database
from service.log.reading import latest
from tests.support.dicoms import dicom
from tests.support.pictures import encode, normal, strange
from tests.support.programs import wait_for

FILES = [
    pack(make(seed)) for seed in range(3) for make in (normal, strange) for pack in (encode, dicom)
]


@dataclass
class Load:
    replies: list = field(default_factory=list)  # of (file, body)

    @property
    def ids(self):
        return {reply["id"] for _, reply in self.replies}

    def wait_for_more(self, count=40):
        goal = len(self.replies) + count
        wait_for(lambda: len(self.replies) >= goal)

    def wait_for_none(self):
        """Until a second has brought no reply."""
        seen = -1
        while seen < len(self.replies):
            seen = len(self.replies)
            time.sleep(1)


@contextmanager
def under_load(server, clients=4):
    load, over = Load(), Event()

    def send():
        for file in cycle(FILES):
            with suppress(httpx.TransportError):
                load.replies.append((file, *server.send([file], "busy")))
            if over.wait(0.005):
                return

    with ThreadPoolExecutor(clients) as pool:
        senders = [pool.submit(send) for _ in range(clients)]
        try:
            load.wait_for_more()
            yield load
        finally:
            over.set()
    for sender in senders:
        sender.result()


def assert_right(load, guard):
    """Each reply is the verdict that the guard gives offline."""
    files = list({file for file, _ in load.replies})
    expected = dict(zip(files, guard.predict_many(files), strict=True))
    for file, reply in load.replies:
        assert "error" not in reply, reply
        assert reply["prediction"]["label"] == expected[file].label
        assert reply["ood"]["flagged"] == expected[file].ood.flagged
        assert reply["ood"]["score"] == pytest.approx(expected[file].ood.score, rel=1e-4)


def logged_ids(log):
    database = Database.in_folder(log) if isinstance(log, Path) else Database.at_url(log)
    with closing(database):
        return {decision.id for decision in latest(database, 10**6)}
