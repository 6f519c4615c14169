"""The BentoML service. BentoML runs the workers and answers `/livez` and `/readyz`.

There is no `@bentoml.api`: a file-typed one saves each upload under the client's file name, and
fetches a URL that is sent in its place.
"""

import logging
import os

import bentoml
from starlette.types import Receive, Scope, Send
from threadpoolctl import threadpool_limits

from oodgate import Guard
from service.app import create_app
from service.settings import Settings

logger = logging.getLogger("bentoml.oodgate")
settings = Settings()


async def _mounted(scope: Scope, receive: Receive, send: Send) -> None:
    """Takes each path, which hides BentoML's page at `/`: that one loads a tag manager."""
    await bentoml.get_current_service().app(scope, receive, send)


@bentoml.service(
    name="oodgate",
    workers=settings.workers,
    http={"host": "127.0.0.1"},
    traffic={"timeout": settings.upload_timeout + 300},
    # Both record the raw path of each request, which has no bound and may hold a patient's id.
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
)
@bentoml.asgi_app(_mounted)
class Oodgate:
    @bentoml.on_deployment  # type: ignore[untyped-decorator]
    def check() -> None:
        """Runs once, before any worker: a worker that cannot start would be restarted for ever."""
        guard = _load()
        why = f", since {guard.why_not_cuda}" if guard.why_not_cuda else ""
        logger.info("Bundle %s runs on %s%s", guard.bundle_id, guard.device, why)
        logger.info("%s", guard.manifest.promise)

    def __init__(self) -> None:
        threadpool_limits(1, "blas")  # NumPy's threads would compete with ONNX Runtime's
        self.app = create_app(_load(), settings)


def _load() -> Guard:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = settings.threads or max(1, (cores or 1) // settings.workers)
    return Guard.load(
        settings.bundle, device=settings.device, threads=threads, limits=settings.limits
    )
