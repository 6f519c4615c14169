"""The file that a list means, whichever system the list was written on."""

import os
import re
import unicodedata
from pathlib import Path

from oodgate.errors import DataError

_LONGEST = 4096  # Linux's limit
_ON_A_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


def listed_path(root: Path, text: str, where: str) -> Path:
    if "\0" in text or len(text) > _LONGEST:
        raise DataError(f"{where}: {text!r:.60} cannot be a file's path")
    path = root / text.replace("\\", "/")
    if _ON_A_DRIVE.match(text) and os.name != "nt":
        raise DataError(f"{where}: {text!r} is on a Windows drive; make it relative to the list")
    if text.isascii():
        return path
    # macOS stores an accent apart from its letter, and a copy to another system keeps that.
    forms = (root / unicodedata.normalize(form, text.replace("\\", "/")) for form in ("NFC", "NFD"))
    return next(filter(os.path.exists, (path, *forms)), path)
