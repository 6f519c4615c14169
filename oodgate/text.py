"""Names that users chose, as text that any terminal, report or JSON file can hold."""

import re

# Control codes, line breaks, the marks that reverse text, and bytes of a name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(name: str) -> str:
    """On one line, with such characters spelled out as Python would."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], name)
