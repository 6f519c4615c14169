"""Further graphs that some detectors run. They lie beside the model, as `MODEL.NAME.onnx`."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

GRADIENT = "gradient"

# Only these, since a bundle takes them in, and `model.v2.onnx` is somebody's other model.
_NAME = re.compile(rf"({GRADIENT}|mc-dropout|g-odin|ensemble|mood-1)(\.\d+)?")

CompanionName = Annotated[str, Field(pattern=f"^{_NAME.pattern}$")]


def companion_path(model: Path, name: str) -> Path:
    """The members of an ensemble are numbered, as in `ensemble.1`."""
    return model.with_suffix(f".{name}.onnx")


def companion_paths(model: Path) -> dict[str, Path]:
    """Those that are there, by name."""
    named = {p.stem.removeprefix(f"{model.stem}."): p for p in sorted(model.parent.glob("*.onnx"))}
    return {
        name: path
        for name, path in named.items()
        if _NAME.fullmatch(name) and path == companion_path(model, name)
    }
