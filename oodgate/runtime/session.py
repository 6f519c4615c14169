"""ONNX Runtime sessions, on a device that is known to work."""

from collections.abc import Mapping
from enum import StrEnum
from types import ModuleType

from detectors import Array
from oodgate.errors import ModelError, SetupError

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Session:
    """A graph that has run once, on `sample`. `device` is where it really runs."""

    def __init__(
        self, graph: bytes, sample: Mapping[str, Array], device: Device, threads: int = 0
    ) -> None:
        self.device = Device.CPU
        self.why_not_cuda: str | None = None
        if device != Device.CPU:
            self.why_not_cuda = self._try_cuda(graph, sample, threads)
            if self.why_not_cuda is None:
                self.device = Device.CUDA
                return
            if device == Device.CUDA:
                raise SetupError(f"the device is set to cuda, but {self.why_not_cuda}")
        self._open(graph, [_CPU], threads)
        self.run(sample)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            return dict(zip(self._outputs, self._session.run(None, inputs), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no base of their own
            shapes = ", ".join(str(array.shape) for array in inputs.values())
            raise ModelError(f"the model fails on an input of shape {shapes}: {error}") from error

    def _try_cuda(self, graph: bytes, sample: Mapping[str, Array], threads: int) -> str | None:
        """Open on CUDA, or say why not."""
        runtime = _onnxruntime()
        if _CUDA not in runtime.get_available_providers():
            return "the installed ONNX Runtime has no CUDA support (the `gpu` extra has)"
        runtime.preload_dlls()
        try:
            # TF32 is on by default, and moves the scores away from those on a CPU.
            self._open(graph, [(_CUDA, {"use_tf32": 0}), _CPU], threads)
            if _CUDA not in self._session.get_providers():  # it falls back without raising
                return "CUDA did not start: there is no GPU, or no driver or library for it"
            self.run(sample)
        except ModelError as error:
            return f"CUDA does not work here: {error}"
        return None

    def _open(self, graph: bytes, providers: list[object], threads: int) -> None:
        runtime = _onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors are raised; they need not be printed as well
        # Threads that spin between runs take the cores that decoding needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = runtime.InferenceSession(graph, options, providers, enable_fallback=0)
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot load the model: {error}") from error
        self._outputs = [output.name for output in self._session.get_outputs()]


def _onnxruntime() -> ModuleType:
    try:
        import onnxruntime
    except ImportError as error:
        message = f"ONNX Runtime is missing: install oodgate's `cpu` or `gpu` extra ({error})"
        raise SetupError(message) from error
    module: ModuleType = onnxruntime
    return module
