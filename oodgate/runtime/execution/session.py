"""Opening a graph on a device, and checking that it really runs there."""

import logging
import os
from collections.abc import Mapping, Sequence
from enum import StrEnum
from types import ModuleType
from typing import Any

from detectors import Array
from oodgate.errors import ModelError, SetupError
from oodgate.runtime.execution import tensorrt
from oodgate.runtime.execution.cores import usable_cores
from oodgate.runtime.execution.io_binding import BoundSession
from oodgate.runtime.execution.openvino_session import OpenVinoSession
from oodgate.runtime.execution.placement import RECORD_PLACEMENT, heavy_cpu_nodes
from oodgate.runtime.onnxruntime_internals import create_session
from oodgate.runtime.precision import Precision
from oodgate.runtime.rewriting.opset import lower_opset_for_gpu

logger = logging.getLogger("oodgate")

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_TENSORRT = "TensorrtExecutionProvider"


class Device(StrEnum):
    """Where a model runs. `auto` means CUDA if that works, and otherwise the CPU.

    `openvino` is the CPU too, with OpenVINO in place of ONNX Runtime. `auto` chooses it for bf16,
    and for an int8 bundle that was calibrated on it.
    """

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"
    TENSORRT = "tensorrt"
    OPENVINO = "openvino"


IO_BINDING_MEMORY = {Device.CUDA: "cuda", Device.TENSORRT: "cuda"}
"""The devices that use IO binding, and where their buffers are. On a CPU it would save no copy."""


class Session:
    """A serialised ONNX graph, loaded on a device and checked by one run on the inputs `sample`.

    A GPU that was asked for by name must work, or this raises `SetupError`. With `auto`, the
    session falls back to the CPU, and `cpu_fallback_reason` says why. The attribute `device` is
    where the graph really runs. With `threads` at 0, there is one thread for each usable core.
    Without `optimise`, each operator runs as it is written, and none are fused. TensorRT builds its
    engine for batches of up to `max_batch_size`.

    On a GPU, `heavy_cpu_nodes` names the nodes that run on the CPU all the same.
    """

    def __init__(
        self,
        graph: bytes,
        sample: Mapping[str, Array],
        device: Device,
        threads: int = 0,
        precision: Precision = Precision.FP32,
        *,
        optimise: bool = True,
        max_batch_size: int = 1,
    ) -> None:
        self._optimise, self._max_batch_size = optimise, max_batch_size
        self._threads, self._precision = threads or usable_cores(), precision
        self.cpu_fallback_reason: str | None = None
        self.heavy_cpu_nodes: tuple[str, ...] = ()
        self._bound_session: BoundSession | None = None
        if device is Device.OPENVINO or (device is Device.AUTO and precision is Precision.BF16):
            self._session: Any = OpenVinoSession(graph, self._threads, precision)
            self.device, self._output_names = Device.OPENVINO, self._session.output_names
            self.run(sample)
            return
        if precision is Precision.BF16:
            raise SetupError(f"the device is set to {device}, but bf16 runs only on openvino")
        if device is not Device.CPU:
            gpu = Device.CUDA if device is Device.AUTO else device
            self.cpu_fallback_reason = self._try_gpu(graph, sample, gpu)
            if self.cpu_fallback_reason is None:
                return
            if device is not Device.AUTO:
                raise SetupError(f"the device is set to {gpu}, but {self.cpu_fallback_reason}")
        self._open(graph, Device.CPU)
        self.run(sample)

    @property
    def uses_io_binding(self) -> bool:
        """Whether the session keeps buffers on its device for each input shape that it has seen.

        If so, each new shape is slow the first time, and its memory is never given back.
        """
        return self._bound_session is not None

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str] = ()) -> dict[str, Array]:
        """Run the graph, and return the named outputs by name. With no names, return them all."""
        outputs = outputs or self._output_names
        try:
            arrays = (self._bound_session or self._session).run(outputs, inputs)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            shapes = ", ".join(str(array.shape) for array in inputs.values() if array.size)
            raise ModelError(f"the model fails on an input of shape {shapes}: {error}") from error
        return dict(zip(outputs, arrays, strict=True))

    def _try_gpu(self, graph: bytes, sample: Mapping[str, Array], gpu: Device) -> str | None:
        """Open and run the graph on a GPU. Return None if that works, and otherwise the reason."""
        onnxruntime = _import_onnxruntime()
        name, provider = ("CUDA", _CUDA) if gpu is Device.CUDA else ("TensorRT", _TENSORRT)
        if self._precision is Precision.INT8:
            return "int8 is for CPUs; for a GPU, calibrate with --precision fp16"
        if provider not in onnxruntime.get_available_providers():
            return f"the installed ONNX Runtime has no {name} support (install the `gpu` extra)"
        onnxruntime.preload_dlls()
        graph = lower_opset_for_gpu(graph)
        try:
            if gpu is Device.TENSORRT:
                self._open_tensorrt(graph, sample)
            else:
                self._open(graph, gpu)
            # ONNX Runtime skips a provider whose libraries do not load, and raises nothing.
            if provider not in self._session.get_providers():
                reason = f"{name} did not start: there is no GPU, or no driver or library for it"
                return reason if gpu is Device.CUDA else f"{reason}. {tensorrt.HOW_TO_INSTALL}"
            self.run(sample)
        except ModelError as error:
            return f"{name} does not work here: {error}"
        self.heavy_cpu_nodes = nodes = heavy_cpu_nodes(self._session)
        if nodes:
            message = "%s has no kernel for %d node(s), which run on the CPU and slow each pass: %s"
            logger.warning(message, name, len(nodes), ", ".join(nodes))
        return None

    def _open_tensorrt(self, graph: bytes, sample: Mapping[str, Array]) -> None:
        tensorrt.preload_libraries()
        if self._precision is not Precision.TF32:
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # TensorRT's provider has no option for TF32
        cache = tensorrt.engine_cache(graph, self._precision)
        profile = tensorrt.shape_profile(sample, self._max_batch_size)
        try:
            self._open(graph, Device.TENSORRT, cache | profile)
        except ModelError as error:
            # A profile is refused if TensorRT can take only parts of the graph, since it does not
            # cover the tensors between them, and if the graph's batch size is fixed.
            self._open(graph, Device.TENSORRT, cache)
            logger.warning("TensorRT may build an engine for each batch size, since %s", error)

    def _open(
        self, graph: bytes, device: Device, tensorrt_options: Mapping[str, str] | None = None
    ) -> None:
        onnxruntime = _import_onnxruntime()
        options = onnxruntime.SessionOptions()
        if not self._optimise:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 4  # fatal only: errors are raised, and need not be printed too
        # Threads that busy-wait between runs would take the cores that decoding needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry(RECORD_PLACEMENT, str(int(device is not Device.CPU)))
        providers = execution_providers(device, self._precision, tensorrt_options)
        try:
            self._session = create_session(graph, options, providers)
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error
        self.device = device
        self._output_names = [output.name for output in self._session.get_outputs()]
        memory = IO_BINDING_MEMORY.get(device)
        self._bound_session = BoundSession(self._session, memory) if memory else None


def execution_providers(
    device: Device, precision: Precision, tensorrt_options: Mapping[str, str] | None = None
) -> list[tuple[str, dict[str, object]]]:
    """Return ONNX Runtime's execution providers for a device, each with its options.

    They are in order of preference: each runs the operators that those before it cannot.
    """
    providers: list[tuple[str, dict[str, object]]] = [
        # TensorRT's own fp16 option stays off, or it would round the head and the detector too.
        (_TENSORRT, dict(tensorrt_options or {})),
        (_CUDA, {"use_tf32": int(precision is Precision.TF32)}),  # TF32 would be on by default
        (_CPU, {}),
    ]
    first = (Device.TENSORRT, Device.CUDA, Device.CPU).index(device)
    return providers[first:]


def _import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime, which comes with an extra, or raise `SetupError` if it is missing."""
    try:
        import onnxruntime
    except ImportError as error:
        message = f"ONNX Runtime is missing: install oodgate's `cpu` or `gpu` extra ({error})"
        raise SetupError(message) from error
    module: ModuleType = onnxruntime
    return module
