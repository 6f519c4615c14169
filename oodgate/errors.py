"""Everything that oodgate raises on purpose. A message names the cause and what to do."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, Protocol


class OodgateError(Exception):
    """The base of the family."""


class OptionError(OodgateError):
    """An option or setting has a value that cannot be used."""


class NotInBundleError(OptionError):
    """A heat map or a mask was asked of a bundle that gives none."""


class DataError(OodgateError):
    """A data set cannot be read, or is not fit for its purpose."""


class ModelError(OodgateError):
    """A model file cannot be read, run or tapped."""


class BundleError(OodgateError):
    """A bundle is missing, damaged, or scores differently here than where it was made."""


class SetupError(OodgateError):
    """This machine lacks something: a GPU, an extra, a free port."""


class LogError(SetupError):
    """The decision log cannot be reached, read or written."""


class RefusalCode(StrEnum):
    """Why an image or a request got no verdict. These are the `code`s of the HTTP API."""

    EMPTY_FILE = "empty_file"
    UNREADABLE_FILE = "unreadable_file"
    TOO_MANY_BYTES = "too_many_bytes"
    TOO_MANY_PIXELS = "too_many_pixels"
    TOO_MANY_FILES = "too_many_files"
    UNSUPPORTED_FORMAT = "unsupported_format"
    CORRUPT_IMAGE = "corrupt_image"
    NOT_AN_IMAGE = "not_an_image"
    MULTI_FRAME = "multi_frame"
    MIXED_SERIES = "mixed_series"
    DOES_NOT_FIT = "does_not_fit"
    BLANK_IMAGE = "blank_image"
    NON_FINITE_PIXELS = "non_finite_pixels"
    NON_FINITE_OUTPUT = "non_finite_output"
    BAD_REQUEST = "bad_request"
    UPLOAD_TIMEOUT = "upload_timeout"
    OVERLOADED = "overloaded"


class RefusalError(OodgateError):
    """An image could not be judged. The message holds nothing that identifies a patient."""

    def __init__(self, code: RefusalCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class _Invalid(Protocol):
    def errors(self) -> Sequence[Mapping[str, Any]]: ...


def explain(error: _Invalid) -> str:
    """pydantic's complaints on one line: the field, what is allowed, and what was given."""
    complaints = []
    for found in error.errors():
        field = ".".join(map(str, found["loc"]))
        text = found["msg"].removeprefix("Value error, ")
        if not isinstance(found["input"], dict):
            text += f", got {found['input']!r:.80}"
        complaints.append(f"{field}: {text}" if field else text)
    return "; ".join(complaints)
