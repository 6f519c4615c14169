"""The routes: upload, judge in a thread, count, reply."""

from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

import oodgate
from oodgate import Guard, RefusalError, Verdict
from service.metrics import Metrics
from service.schemas import BatchReply, ErrorReply, Info, RequestLimits
from service.settings import Settings
from service.uploads import FIELD, read_files

_JOBS_AT_ONCE = 4  # in a worker: one large image holds up no other, and memory stays bounded
_BINARY = {"type": "string", "format": "binary"}


def add_routes(app: FastAPI, guard: Guard, settings: Settings, metrics: Metrics) -> None:
    limiter = CapacityLimiter(_JOBS_AT_ONCE)

    @app.post("/v1/predict", **_takes(_BINARY))
    async def predict(request: Request) -> Verdict:
        """Classify one image and say whether to trust the class. The content decides the format."""
        (file,) = await read_files(request, settings, most=1)
        verdict = await to_thread.run_sync(guard.predict, file, limiter=limiter)
        metrics.count([verdict])
        return verdict

    @app.post("/v1/predict/batch", **_takes({"type": "array", "items": _BINARY}))
    async def predict_batch(request: Request) -> BatchReply:
        """Judge several images. One that cannot be judged has an `error` in place of a verdict."""
        files = await read_files(request, settings, most=settings.max_files)
        outcomes = await to_thread.run_sync(
            lambda: list(guard.predict_many(files)), limiter=limiter
        )
        metrics.count(outcomes)
        return BatchReply(
            results=[ErrorReply.of(o) if isinstance(o, RefusalError) else o for o in outcomes]
        )

    @app.get("/v1/info")
    async def info() -> Info:
        """What is being served, where, and what its threshold promises."""
        manifest = guard.manifest
        return Info(
            version=oodgate.__version__,
            bundle=guard.bundle_id,
            created=manifest.created,
            device=guard.device,
            task=manifest.task,
            classes=manifest.classes,
            preprocessing=manifest.preprocessing,
            detector=manifest.detector,
            threshold=manifest.detectors[manifest.detector].threshold,
            detectors=list(manifest.detectors),
            promise=manifest.promise,
            promise_text=str(manifest.promise),
            limits=RequestLimits.model_validate(settings, from_attributes=True),
        )

    @app.get("/metrics", response_class=Response)
    def prometheus() -> Response:
        """Prometheus metrics, summed over the workers."""
        return Response(metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def index() -> dict[str, object]:
        return {
            "service": "oodgate",
            "openapi": app.openapi_url,
            "routes": [*app.openapi()["paths"]],
        }


def _takes(field: dict[str, Any]) -> dict[str, Any]:
    """OpenAPI for a body that the route reads by itself."""
    form = {"type": "object", "properties": {FIELD: field}, "required": [FIELD]}
    content = {
        "application/octet-stream": {"schema": _BINARY},
        "multipart/form-data": {"schema": form},
    }
    return {
        "openapi_extra": {"requestBody": {"required": True, "content": content}},
        "responses": {"4XX": {"model": ErrorReply, "description": "Refused, with the cause."}},
    }
