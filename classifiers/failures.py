"""Other libraries' errors, as messages of oodgate's."""

from collections.abc import Iterator
from contextlib import contextmanager

from oodgate.errors import OodgateError, SetupError


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except OodgateError:
        raise
    except Exception as error:  # the clients' errors share no base
        raise SetupError(
            f"cannot download {name}: {first_line(error)}. Check the name and the connection, "
            "or give a folder or a checkpoint that is on this machine"
        ) from error


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
