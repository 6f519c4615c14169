"""Optional dependencies."""

from importlib.util import find_spec

from oodgate.errors import SetupError


def require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise SetupError(
            f"this command needs {', '.join(missing)}: install oodgate's `{extra}` extra "
            f"(in a clone: pip install '.[{extra}]')"
        )
