"""What a detector's `measure` can ask of the network, beyond one plain pass."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from detectors import FEATURES, LOGITS, Array, Head, Need, UnsupportedError
from oodgate.errors import ModelError
from oodgate.imaging import Preprocessing
from oodgate.runtime.inputs import feed
from oodgate.runtime.pooling import output_name
from oodgate.runtime.session import Session
from oodgate.runtime.tail import cut_tail
from oodgate.runtime.taps import Tap

# Two classes with logits -z/2 and z/2 have the probabilities of z's sigmoid.
TWO_FROM_ONE = np.array([-0.5, 0.5], dtype=np.float32)


class Graphs:
    """The tapped graph, and those that are opened beside it on first use, which is at loading."""

    def __init__(
        self,
        graph: bytes,
        gradient: bytes | None,
        taps: Mapping[str, Tap],
        open_session: Callable[[bytes, Mapping[str, Array]], Session],
        sample: Array,
    ) -> None:
        self.taps = taps
        self.main = open_session(graph, feed(sample))
        self._graph, self._gradient, self._open = graph, gradient, open_session
        self.others: dict[str, Session] = {}

    def forget_graph(self) -> None:
        """It is as large as the weights, and is kept only so that a tail can be cut from it."""
        self._graph = b""

    def run_tail(self, tap: str, values: Array, tensors: Array) -> Array:
        start, end = self.taps[tap].tensor, output_name(LOGITS)
        inputs = feed(tensors) | {start: values}
        if tap not in self.others:
            try:
                self.others[tap] = self._open(cut_tail(self._graph, start, end), inputs)
            except ModelError as error:
                message = f"the model cannot be cut at {tap}, which must be a float32 tensor"
                raise UnsupportedError(message) from error
        return self.others[tap].run(inputs)[end]

    def run_gradient(self, tensors: Array, weights: Array, logits: Array) -> Array:
        feeds = [
            {"image": t[None], "weights": w[None]} for t, w in zip(tensors, weights, strict=True)
        ]
        if "gradient" not in self.others:
            if self._gradient is None:
                raise UnsupportedError(
                    "it needs the graph that `oodgate export --gradient` writes, and 32-bit floats"
                )
            try:
                session = self._open(self._gradient, feeds[0])
                np.testing.assert_allclose(session.run(feeds[0])["logits"], logits[:1], 0.01, 0.01)
            except (ModelError, AssertionError) as error:
                raise UnsupportedError("the gradient graph is another model's") from error
            self.others["gradient"] = session
        return np.concatenate([self.others["gradient"].run(one)["gradient"] for one in feeds])


class Inside:
    """One batch, of a size that the graph takes. This is the `Pass` that detectors see."""

    def __init__(
        self, graphs: Graphs, preprocessing: Preprocessing, multilabel: bool, images: Array
    ) -> None:
        """The images have either form of `Preprocessing.compact`."""
        self.graphs, self.preprocessing, self.multilabel = graphs, preprocessing, multilabel
        self.images = images
        self.outputs = graphs.main.run(feed(images))

    @cached_property
    def tensors(self) -> Array:
        return self.preprocessing.normalised(self.images)

    @property
    def pixels(self) -> Array:
        black, span = self.preprocessing.unit_range(self.tensors)
        pixels: Array = (self.tensors - black) / span
        return pixels

    @property
    def logits(self) -> Array:
        return self._by_class(self.outputs[output_name(LOGITS)])

    def map(self, tap: str) -> Array:
        values = self._positions_last(tap, self.outputs[output_name(Need(tap, "map"))])
        # An SVD would raise on NaN, and the image is refused for its logits anyway.
        values = np.nan_to_num(values, posinf=0, neginf=0)
        return values.reshape(len(self.images), self.graphs.taps[tap].channels, -1)

    def logits_from(self, tap: str, replacement: Array) -> Array:
        values = np.empty_like(self.outputs[output_name(Need(tap, "map"))])
        view = self._positions_last(tap, values)
        view[...] = replacement.reshape(view.shape)
        return self._by_class(self.graphs.run_tail(tap, values, self.images))

    def logits_of(self, pixels: Array) -> Array:
        black, span = self.preprocessing.unit_range(self.tensors)
        outputs = self.graphs.main.run(feed((black + span * pixels).astype(np.float32)))
        return self._by_class(outputs[output_name(LOGITS)])

    def gradient(self, weights: Array) -> Array:
        own = self.outputs[output_name(LOGITS)]
        if weights.shape != own.shape:
            weights = weights @ TWO_FROM_ONE[:, None]
        _, span = self.preprocessing.unit_range(self.tensors)
        by_pixel: Array = span * self.graphs.run_gradient(self.tensors, weights.astype("f"), own)
        return by_pixel

    def head(self) -> Head | None:
        """Found by running the tail on unit vectors, whatever operators it is made of."""
        maps = self.map(FEATURES.tap)
        images, width, _ = maps.shape

        def logits(start: int) -> Array:
            units = np.eye(images, width, start, dtype=np.float32)[..., None]
            return self.logits_from(FEATURES.tap, np.broadcast_to(units, maps.shape))

        try:
            bias = logits(width)[0].astype(np.float64)
            columns = np.concatenate([logits(start) for start in range(0, width, images)])
        except UnsupportedError:
            return None
        head = Head((columns[:width] - bias).T, bias)
        slack = 1e-3 * np.abs(self.logits).max()
        return head if np.allclose(head(maps.mean(axis=2)), self.logits, 0, slack) else None

    def _positions_last(self, tap: str, values: Array) -> Array:
        axes = self.graphs.taps[tap].position_axes
        return np.moveaxis(values, axes, range(-len(axes), 0))

    def _by_class(self, logits: Array) -> Array:
        return logits * TWO_FROM_ONE if logits.shape[1] == 1 and not self.multilabel else logits
