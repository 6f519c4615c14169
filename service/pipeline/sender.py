"""Deciding which source and which case an image belongs to."""

import hmac
import re
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import xxhash

from oodgate.imaging import Origin

Value = TypeVar("Value")

DEFAULT_SOURCE = "default"
CONSOLE = "console"  # the source of images that are uploaded in the web console
OTHER_SOURCES = "other"  # the shared name of all sources beyond `max_sources`
RESERVED_SOURCES = frozenset({DEFAULT_SOURCE, CONSOLE, OTHER_SOURCES})  # these take no place
MAX_SOURCE_LENGTH = 120
MAX_SUBGROUP_LENGTH = 40
REHEARSAL_PREFIX = "oodgate-replay-"  # of the name of a case whose images count even if repeated


@dataclass(frozen=True)
class Sender:
    """What a caller says about its files. Where it says nothing, a DICOM file's header is used."""

    source: str = ""
    case: str = ""
    complete: bool = False
    """Whether these are the last files of the case."""
    subgroup: str = ""
    request: str = field(default_factory=lambda: uuid.uuid4().hex)
    """A random name, which makes the files one case if nothing else names theirs."""

    def source_of(self, origin: Origin) -> str:
        """Return an image's source: the sender's, or else its scanner, or else the default."""
        scanner = on_one_line(origin.scanner or "")[:MAX_SOURCE_LENGTH]
        return self.source or scanner or DEFAULT_SOURCE

    def more_may_come(self, origin: Origin) -> bool:
        """Return whether later requests can bring further images of this image's case."""
        return bool(self.case or origin.study) and not self.complete

    def case_hash(self, origin: Origin, key: bytes) -> str:
        """Return the keyed hash under which an image's case is logged."""
        return hash_case_name(self.case or origin.study or self.request, key)

    def image_hashes(self, files: list[bytes], key: bytes) -> list[str | None]:
        """Return the keyed hash by which each file is known again, or None in a rehearsal."""
        if self.case.startswith(REHEARSAL_PREFIX):
            return [None] * len(files)
        # A case's name is hashed in lower case, so no case's hash can reveal this key.
        image_key = hmac.digest(key, b"IMAGES", "sha256")
        # SHA-256 of a whole radiograph would take 11 ms. A sender who forged a collision in XXH3
        # would only keep an image of their own from the alarm.
        digests = map(xxhash.xxh3_128_digest, files)
        return [hmac.digest(image_key, digest, "sha256")[:16].hex() for digest in digests]


class BySource(Mapping[str, Value]):
    """A table of the site file's sources, in which any spelling of a name finds its entry."""

    def __init__(self, entries: Mapping[str, Value]) -> None:
        self._names = list(entries)
        self._values = {plain_source_name(name): value for name, value in entries.items()}

    def __getitem__(self, source: str) -> Value:
        return self._values[plain_source_name(source)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def plain_source_name(name: str) -> str:
    """Return what all spellings of a source's name share: lower case, with `-` between words."""
    return re.sub("[ _-]+", "-", name.casefold())


def hash_case_name(name: str, key: bytes) -> str:
    """Return the keyed hash of a case's name. Letter case and surrounding spaces are ignored."""
    text = name.strip().casefold()
    return hmac.digest(key, text.encode(errors="backslashreplace"), "sha256")[:16].hex()


def on_one_line(text: str) -> str:
    """Return the text without line breaks or control characters, which a terminal would act on."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
