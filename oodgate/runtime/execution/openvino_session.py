"""Running an ONNX graph in OpenVINO, which computes in bf16 on the CPUs that have it.

ONNX Runtime has a plug-in for OpenVINO, but that finds no device on an AMD processor.
"""

import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from detectors import Array
from oodgate.errors import ModelError, SetupError
from oodgate.runtime.precision import Precision

_CONVERTER = "openvino.tools.ovc"


class OpenVinoSession:
    """A serialised ONNX graph, compiled by OpenVINO for this CPU. Threads take turns to run it."""

    def __init__(self, graph: bytes, threads: int, precision: Precision) -> None:
        core = open_core(precision)
        settings = {
            # Left to itself, OpenVINO would choose bf16 wherever the CPU has it.
            "INFERENCE_PRECISION_HINT": "bf16" if precision is Precision.BF16 else "f32",
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # so that it quantises no activations by itself
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": 1,
            "ENABLE_CPU_PINNING": False,  # or all workers would be pinned to the same cores
        }
        try:
            compiled = core.compile_model(core.read_model(graph), "CPU", settings)
        except RuntimeError as error:
            raise ModelError(f"OpenVINO cannot load the model: {error}") from error
        self.output_names = [name for output in compiled.outputs for name in output.names]
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def run(self, outputs: Sequence[str], inputs: Mapping[str, Array]) -> list[Array]:
        """Run the graph and return the named outputs in order, as `InferenceSession.run` does."""
        with self._lock:
            results = self._request.infer(dict(inputs), share_outputs=True)
            return [results[name].copy() for name in outputs]


def cpu_has_bf16() -> bool:
    """Return whether Linux reports instructions that multiply in bf16. It needs no OpenVINO."""
    return not {"amx_bf16", "avx512_bf16"}.isdisjoint(cpu_flags())


@cache
def cpu_flags() -> frozenset[str]:
    """Return the words in which Linux describes the CPU. Other systems give none."""
    with suppress(OSError):
        return frozenset(Path("/proc/cpuinfo").read_text().split())
    return frozenset()


def open_core(precision: Precision) -> Any:
    """Return OpenVINO's `Core`. Raises `SetupError` if it cannot run in this precision here."""
    if precision is Precision.BF16 and not cpu_has_bf16():
        raise SetupError(
            "bf16 needs a CPU with AMX or AVX-512 BF16, and this one has neither: use a bundle in "
            "another precision"
        )
    return _import_core()


@cache
def _import_core() -> Any:
    """Import OpenVINO without its model converter, and return its `Core`.

    All of OpenVINO's telemetry is in that converter, which reports its own import over the network.
    OpenVINO carries on if the import fails, and None in `sys.modules` makes it fail.
    """
    modules: dict[str, Any] = sys.modules
    modules.setdefault(_CONVERTER, None)
    try:
        return import_module("openvino").Core()
    except ImportError as error:
        message = f"OpenVINO is missing: install oodgate's `openvino` extra ({error})"
        raise SetupError(message) from error
    finally:
        if modules[_CONVERTER] is None:
            del modules[_CONVERTER]
