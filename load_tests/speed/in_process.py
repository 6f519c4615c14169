"""The steps of a prediction, ready to be timed in this process, with no service around them.

The "bare model" is the classifier alone, in the same runtime, on tensors that are normalised.
The "guarded graph" is the classifier together with `fusion`, as `oodgate compile` writes it.
In bf16, where `fusion` is a graph of its own, it is both graphs and the Python between them.
"""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from itertools import cycle

import numpy as np
import PIL.Image

from calibration.fitting.precision import lower_precision
from calibration.options import Options
from detectors import Array
from load_tests.speed.timing import Job, calls_per_second
from load_tests.speed.workload import Workload
from oodgate.bundle import load_bundle
from oodgate.bundle.compiled import compile_detectors
from oodgate.bundle.standalone import build_standalone_model
from oodgate.data import Dataset
from oodgate.progress import untracked
from oodgate.runtime import Device, Model, Precision
from oodgate.runtime.execution.cores import usable_cores
from oodgate.runtime.execution.network import BATCH_SIZE
from oodgate.runtime.execution.session import Session


class InProcessJobs:
    """The jobs to time at one image size and precision: decoding, the bare model and the guard."""

    def __init__(
        self, workload: Workload, size: int, precision: Precision, device: Device = Device.CPU
    ) -> None:
        self._precision, self._device = precision, device
        self._bundle = workload.bundle(size, precision, device)
        self._files, self._size = cycle(workload.files), size
        fp32_model, train = Model.load(workload.model(size)), Dataset.open(workload.train)
        self._classifier = lower_precision(
            fp32_model, train, Options(precision=precision), untracked
        )
        # Quantising makes the taps outputs of the graph, and the bare model must not pay for them.
        del self._classifier.proto.graph.output[1:]

    def decode(self) -> Array:
        """Decode the workload's next JPEG with Pillow, and resize it to the model's input size."""
        image = PIL.Image.open(BytesIO(next(self._files)))
        return np.asarray(image.resize((self._size, self._size), PIL.Image.Resampling.BILINEAR))

    def bare_model(self, images: int = 1, threads: int = 0) -> Job:
        """Return a job that runs the classifier alone on a batch. 0 threads means all cores."""
        tensors = self._classifier.preprocessing.to_tensor(self._decode_batch(images))
        graph = self._classifier.proto.SerializeToString()
        return self._forward_pass(graph, {self._classifier.signature.name: tensors}, threads)

    def guarded_graph(self, images: int = 1) -> Job:
        """Return a job that runs the classifier and its guard on a batch."""
        (bundle, bundle_id), pixels = load_bundle(self._bundle), self._decode_batch(images)
        if self._precision is Precision.BF16:
            runner, fusion = (
                bundle.runner(self._device),
                compile_detectors(bundle).detectors["fusion"],
            )
            return lambda: fusion.score(runner(pixels, [fusion.detector]))
        graph = build_standalone_model(bundle, bundle_id, takes_pixels=True).SerializeToString()
        return self._forward_pass(graph, {"pixels": pixels}, threads=0)

    def throughput_meter(self) -> Callable[[float], float]:
        """Return a function that measures the bare model's images a second, for so many seconds.

        It reports the faster of two ways: a batch of 16 on all cores, or one image on each core.
        """
        whole_batch, one_image = self.bare_model(BATCH_SIZE), self.bare_model(threads=1)
        return lambda seconds: max(
            BATCH_SIZE * calls_per_second(whole_batch, seconds / 2),
            calls_per_second(one_image, seconds / 2, usable_cores()),
        )

    def _decode_batch(self, images: int) -> Array:
        return np.stack([self.decode() for _ in range(images)])

    def _forward_pass(self, graph: bytes, inputs: dict[str, Array], threads: int) -> Job:
        session = Session(graph, inputs, self._device, threads, self._precision)
        return partial(session.run, inputs)
