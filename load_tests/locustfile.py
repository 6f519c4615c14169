"""Load for your own deployment. A key, if it needs one, goes into OODGATE_API_KEY.

locust -f load_tests/locustfile.py --host http://127.0.0.1:3000 --images FOLDER --headless -u 16
"""

import os
import random
import time
from argparse import ArgumentParser
from functools import cache
from pathlib import Path

from locust import HttpUser, events, task

SOURCE = "load-test"  # repeated images may raise an alarm, which must not be a real scanner's
MOST_FILES = 1000


@events.init_command_line_parser.add_listener  # type: ignore[untyped-decorator]
def _add_images(parser: ArgumentParser) -> None:
    parser.add_argument("--images", required=True, help="A folder with only images in it.")


@cache
def _files(folder: str) -> list[bytes]:
    paths = [path for path in sorted(Path(folder).rglob("[!.]*")) if path.is_file()]
    if not paths:
        raise SystemExit(f"there is no file in {folder}")
    return [path.read_bytes() for path in random.sample(paths, min(len(paths), MOST_FILES))]


class Sender(HttpUser):
    """Sends one image after another, and waits as long as a 429 tells it to."""

    @task
    def predict(self) -> None:
        assert self.environment.parsed_options is not None
        headers = {"Content-Type": "application/octet-stream", "X-Source": SOURCE}
        if key := os.environ.get("OODGATE_API_KEY"):
            headers["X-API-Key"] = key
        file = random.choice(_files(self.environment.parsed_options.images))
        reply = self.client.post("/v1/predict", data=file, headers=headers)
        if reply.status_code == 429:
            time.sleep(float(reply.headers["Retry-After"]))
