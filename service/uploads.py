"""Reading a request's body: within limits, and never through the disk."""

import asyncio
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from oodgate import Cause, Limits, RefusalError
from oodgate.errors import explain
from service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)

FIELD = "file"
_JSON_LIMITS = Limits(max_bytes=16_384)


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # the default writes a part above 1 MiB to a temporary file


async def read_files(request: Request, settings: Settings, most: int) -> list[bytes]:
    """The multipart fields named `file`, or else the body itself."""
    body = _body(request, settings.limits)
    async with _in_time(settings):
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            return await _parts(request, body, most)
        return [b"".join([chunk async for chunk in body])]


async def read_json(request: Request, schema: type[Body], settings: Settings) -> Body:
    """FastAPI would read a body of any size, and before it has checked the key."""
    async with _in_time(settings):
        text = b"".join([chunk async for chunk in _body(request, _JSON_LIMITS)])
    try:
        return schema.model_validate_json(text)
    except ValidationError as error:
        raise RefusalError(Cause.BAD_REQUEST, explain(error)) from None


@asynccontextmanager
async def _in_time(settings: Settings) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(settings.upload_timeout):
            yield
    except TimeoutError:
        message = f"the upload did not finish within {settings.upload_timeout:g} s"
        raise RefusalError(Cause.UPLOAD_TIMEOUT, message) from None
    except ClientDisconnect:
        raise RefusalError(Cause.BAD_REQUEST, "the client left during the upload") from None


async def _body(request: Request, limits: Limits) -> AsyncGenerator[bytes, None]:
    declared = request.headers.get("content-length", "")
    limits.check_bytes(int(declared) if declared.isdecimal() else 0, "the request")
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        limits.check_bytes(received, "the request")
        yield chunk


async def _parts(request: Request, body: AsyncGenerator[bytes, None], most: int) -> list[bytes]:
    try:
        form = await _InMemoryParser(request.headers, body, max_files=most).parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            message = f"this route takes at most {most} file(s) in a request"
            raise RefusalError(Cause.TOO_MANY_FILES, message) from None
        raise RefusalError(Cause.BAD_REQUEST, f"bad multipart body: {error.message}") from None
    uploads = [(name, part) for name, part in form.multi_items() if isinstance(part, UploadFile)]
    # A part that was passed over in silence would shift the results against the files.
    if (
        not uploads
        or len(uploads) != len(form.getlist(FIELD))
        or {n for n, _ in uploads} != {FIELD}
    ):
        raise RefusalError(
            Cause.BAD_REQUEST,
            f"send each image as a whole multipart file in the field `{FIELD}`, "
            f"as curl -F {FIELD}=@image.png does",
        )
    return [await part.read() for _, part in uploads]
