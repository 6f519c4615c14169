"""Reading the bodies of requests, within limits of size and time, and never through the disk."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from io import BytesIO
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from oodgate import Limits, RefusalCode, RefusalError
from oodgate.errors import format_validation_error
from service.http.content_encoding import Chunks, decompress, read_encoding
from service.settings import Settings

Body = TypeVar("Body", bound=BaseModel)
Parsed = TypeVar("Parsed")

FILE_FIELD = "file"
_URL_IN_FORM = f"{FILE_FIELD}=http".encode()  # how BentoML's client sends a URL
_MAX_JSON_BYTES = 16_384
_MAX_JOINED_BYTES = 32 * 2**20


class UploadReader:
    """Reads request bodies for one worker, and caps the memory that its uploads hold together.

    Bytes count towards the cap as they arrive, so a slow client holds only what it has sent. A
    compressed body counts at its decompressed size.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._limits = settings.limits
        self._bytes_in_memory = 0

    def read_files(
        self, request: Request, max_files: int
    ) -> AbstractAsyncContextManager[list[bytes]]:
        """Yield a request's files: the multipart fields named `file`, or else the body itself.

        They count towards the cap on memory until the `with` block ends. Raises `RefusalError` if
        the upload is empty, malformed, too large or too slow, or if that cap is reached.
        """
        if request.headers.get("content-type", "").lower().startswith("multipart/"):
            return self.read(request, partial(_read_multipart, request, max_files=max_files))
        return self.read(request, _read_one_file)

    def read_body(self, request: Request) -> AbstractAsyncContextManager[bytes]:
        """Yield a request's body, whatever its type, within the same limits as `read_files`."""
        return self.read(request, join)

    @asynccontextmanager
    async def read(
        self, request: Request, parse: Callable[[Chunks], Awaitable[Parsed]]
    ) -> AsyncIterator[Parsed]:
        """Yield what `parse` makes of a body's chunks, within the same limits as `read_files`."""
        received = 0

        async def counted_chunks() -> Chunks:
            nonlocal received
            async for chunk in _stream_body(request, self._limits):
                received += len(chunk)
                self._bytes_in_memory += len(chunk)
                is_only_upload = self._bytes_in_memory == received  # which may exceed the cap
                if self._bytes_in_memory > self._settings.max_queue_bytes and not is_only_upload:
                    message = "other uploads fill this worker's memory; send it again in a second"
                    raise RefusalError(RefusalCode.OVERLOADED, message)
                yield chunk

        try:
            async with self._refuse_if_unfinished():
                parsed = await parse(counted_chunks())
            if not received:
                message = "the request has no body: send the image in it"
                raise RefusalError(RefusalCode.EMPTY_FILE, message)
            yield parsed
        finally:
            self._bytes_in_memory -= received

    async def read_json(
        self, request: Request, model: type[Body], max_bytes: int = _MAX_JSON_BYTES
    ) -> Body:
        """Return a request's JSON body as this model. Raises `RefusalError` if it does not fit.

        Routes call this because FastAPI would read a body of any size, before it checks the key.
        """
        async with self._refuse_if_unfinished():
            text = await join(_stream_body(request, Limits(max_bytes=max_bytes)))
        try:
            return model.model_validate_json(text)
        except ValidationError as error:
            raise RefusalError(RefusalCode.BAD_REQUEST, format_validation_error(error)) from None

    @asynccontextmanager
    async def _refuse_if_unfinished(self) -> AsyncIterator[None]:
        """Raise `RefusalError` if the block outlasts the upload timeout or the client leaves."""
        seconds = self._settings.upload_timeout
        try:
            async with asyncio.timeout(seconds):
                yield
        except TimeoutError:
            message = f"the upload did not finish within {seconds:g} s"
            raise RefusalError(RefusalCode.UPLOAD_TIMEOUT, message) from None
        except ClientDisconnect:
            message = "the client disconnected during the upload"
            raise RefusalError(RefusalCode.BAD_REQUEST, message) from None


def _stream_body(request: Request, limits: Limits) -> Chunks:
    """Return the body's chunks, decompressed if it has a `Content-Encoding`."""
    encoding = read_encoding(request.headers)
    chunks = _stream_as_sent(request, limits)
    return decompress(chunks, encoding, limits) if encoding else chunks


async def _stream_as_sent(request: Request, limits: Limits) -> Chunks:
    """Yield the body's chunks. Raises `RefusalError` once its stated or real size is too large."""
    declared = request.headers.get("content-length", "")
    limits.check_bytes(int(declared) if declared.isdecimal() else 0, "the request")
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        limits.check_bytes(received, "the request")
        yield chunk


async def join(chunks: Chunks) -> bytes:
    """Return a body's chunks as one.

    Joining a list is fastest, but holds the body in memory twice. So the rest of a very large body
    goes into a buffer that grows.
    """
    first_chunks, size = [], 0
    while size < _MAX_JOINED_BYTES and (chunk := await anext(chunks, None)) is not None:
        first_chunks.append(chunk)
        size += len(chunk)
    with BytesIO(b"".join(first_chunks)) as buffer:
        buffer.seek(size)
        async for chunk in chunks:
            buffer.write(chunk)
        return buffer.getvalue()


async def _read_one_file(chunks: Chunks) -> list[bytes]:
    body = await join(chunks)
    if body.startswith(_URL_IN_FORM):
        message = "a URL was sent in place of a file; the service fetches none, so send the file"
        raise RefusalError(RefusalCode.BAD_REQUEST, message)
    return [body]


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # the default writes a part above 1 MiB to a temporary file


async def _read_multipart(request: Request, chunks: Chunks, max_files: int) -> list[bytes]:
    """Return the files of a multipart body in order. All must be in the field `file`."""
    try:
        form = await _InMemoryParser(request.headers, chunks, max_files=max_files).parse()
    except MultiPartException as error:
        if error.message.startswith("Too many files"):
            message = f"this route takes at most {max_files} file(s) in a request"
            raise RefusalError(RefusalCode.TOO_MANY_FILES, message) from None
        message = f"bad multipart body: {error.message}"
        raise RefusalError(RefusalCode.BAD_REQUEST, message) from None
    uploads = [(name, part) for name, part in form.multi_items() if isinstance(part, UploadFile)]
    try:
        # If a part were skipped, the results would not line up with the files that were sent.
        all_in_file_field = {name for name, _ in uploads} == {FILE_FIELD}
        no_text_in_file_field = len(uploads) == len(form.getlist(FILE_FIELD))
        if not (all_in_file_field and no_text_in_file_field):
            raise RefusalError(
                RefusalCode.BAD_REQUEST,
                f"send each image as a whole multipart file in the field `{FILE_FIELD}`, "
                f"as curl -F {FILE_FIELD}=@image.png does",
            )
        return [await part.read() for _, part in uploads]
    finally:
        await form.close()
