"""The ASGI application: the routes, and what surrounds each of them."""

import time
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import oodgate
from oodgate import Cause, Guard, RefusalError
from service.metrics import Metrics
from service.routes import add_routes
from service.schemas import ErrorReply, Problem
from service.settings import Settings

_STATUS = {  # any other cause is 422
    Cause.BAD_REQUEST: 400,
    Cause.EMPTY_FILE: 400,
    Cause.UPLOAD_TIMEOUT: 408,
    Cause.TOO_MANY_BYTES: 413,
    Cause.TOO_MANY_FILES: 413,
    Cause.TOO_MANY_PIXELS: 413,
    Cause.UNSUPPORTED_FORMAT: 415,
}


def create_app(guard: Guard, settings: Settings) -> ASGIApp:
    metrics = Metrics(guard)
    app = FastAPI(
        title="oodgate",
        version=oodgate.__version__,
        description="`/livez` and `/readyz` answer 200 once the bundle is loaded and verified.",
        docs_url=None,  # both pages load their scripts from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    add_routes(app, guard, settings, metrics)

    @app.exception_handler(RefusalError)
    async def refuse(_: Request, refusal: RefusalError) -> Response:
        metrics.count([refusal])
        return _reply(_STATUS.get(refusal.cause, 422), ErrorReply.of(refusal))

    @app.exception_handler(HTTPException)
    async def misdirected(_: Request, error: HTTPException) -> Response:
        code = HTTPStatus(error.status_code).name.lower()
        problem = Problem(code=code, message=f"{error.detail}; {app.openapi_url} lists the routes")
        response = _reply(error.status_code, ErrorReply(error=problem))
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(Exception)
    async def fail(_: Request, __: Exception) -> Response:
        problem = Problem(code="internal_error", message="no verdict: see the service's log")
        return _reply(500, ErrorReply(error=problem))

    return _measured(app, metrics, routes=set(app.openapi()["paths"]))


def _reply(status: int, body: ErrorReply) -> Response:
    return Response(body.model_dump_json(), status, media_type="application/json")


def _measured(app: ASGIApp, metrics: Metrics, routes: set[str]) -> ASGIApp:
    async def measured(scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def counting_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope["path"] if scope["path"] in routes else "other"
                metrics.count_request(route, message["status"], time.perf_counter() - start)
            await send(message)

        await app(scope, receive, counting_send)

    return measured
