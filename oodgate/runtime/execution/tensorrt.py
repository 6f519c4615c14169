"""The options under which TensorRT builds one engine for a graph, and keeps it on disk."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import platformdirs

from detectors import Array
from oodgate.errors import SetupError
from oodgate.runtime.precision import Precision
from oodgate.runtime.rewriting.inputs import INPUT, PIXELS

VERSION = 10
"""The major version of TensorRT that ONNX Runtime is linked against."""

HOW_TO_INSTALL = f"It needs TensorRT {VERSION}: pip install 'tensorrt-cu13-libs=={VERSION}.*'"


def preload_libraries() -> None:
    """Load TensorRT's libraries from its wheel, if that is how they were installed."""
    with suppress(ImportError):
        import_module("tensorrt_libs")


def shape_profile(sample: Mapping[str, Array], max_batch_size: int) -> dict[str, str]:
    """Return the options for one engine that takes inputs like `sample`, in batches of any size.

    Without a profile, TensorRT builds the engine anew for each batch size that it meets.
    """
    # Each run leaves one of a picture's two inputs empty.
    may_be_empty = {PIXELS, INPUT} if PIXELS in sample else set()
    batch_sizes = {
        "min": {name: int(name not in may_be_empty) for name in sample},
        "opt": {name: max(1, len(array)) for name, array in sample.items()},
        "max": dict.fromkeys(sample, max_batch_size),
    }
    return {
        f"trt_profile_{bound}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, (size, *sample[name].shape[1:])))}"
            for name, size in sizes.items()
        )
        for bound, sizes in batch_sizes.items()
    }


def cache_folder() -> Path:
    """Return the folder under which all built TensorRT engines are kept."""
    return platformdirs.user_cache_path("oodgate") / "tensorrt"


def engine_cache(graph: bytes, precision: Precision) -> dict[str, str]:
    """Return the options that keep the graph's engine in a folder of its own, in the user's cache.

    ONNX Runtime names an engine after the graph's tensors and not their values. In a shared
    folder, a retrained model would be given the engine of its predecessor.
    """
    name = f"{hashlib.sha256(graph).hexdigest()[:16]}-{precision}"
    folder = cache_folder() / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(
            f"TensorRT's engine cannot be kept in {folder} ({error.strerror}): set XDG_CACHE_HOME "
            "to a folder that can be written"
        ) from error
    return {"trt_engine_cache_enable": "True", "trt_engine_cache_path": str(folder)}
