"""Where a tensor lies on its image, so that values can be carried either way between the two."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from detectors import Array


class Span(NamedTuple):
    """Along one axis, cell i of the result covers `start + i * step` and the `step` after it."""

    start: float
    step: float  # negative where the axis is reversed
    length: int

    def mirrored(self, length: int) -> Self:
        """The same cells, on an axis of this length that runs the other way."""
        return type(self)(length - self.start, -self.step, self.length)

    def inverse(self, length: int) -> Self:
        return type(self)(-self.start / self.step, 1 / self.step, length)

    @property
    def centres(self) -> Array:
        return self.start + self.step * (np.arange(self.length) + 0.5)


@dataclass(frozen=True)
class Placement:
    shape: tuple[int, ...]  # of the image, without its channels
    spans: tuple[Span, ...]  # along each of the image's axes
    order: tuple[int, ...]  # for each axis of the tensor, the image's

    def cut(self, values: Array) -> tuple[Array, list[tuple[int, int]]]:
        """The part of the tensor that the image covers, and the margins that it lacks."""
        part, margins = _resampled(values, self.spans, nearest=False)
        return part.transpose(*self.order, -1), [margins[axis] for axis in self.order]

    def back(self, grid: Array, *, nearest: bool = False) -> Array:
        """A grid of any fineness over the tensor, at the image's pixels. Those outside it get 0."""
        grid = grid.transpose(np.argsort(self.order))
        spans = [
            Span(span.start, span.step * span.length / cells, cells).inverse(length)
            for span, cells, length in zip(self.spans, grid.shape, self.shape, strict=True)
        ]
        part, margins = _resampled(grid, spans, nearest)
        return np.pad(part, margins) if np.any(margins) else part


def _resampled(
    values: Array, spans: list[Span] | tuple[Span, ...], nearest: bool
) -> tuple[Array, list[tuple[int, int]]]:
    """One axis at a time, and first the one that shrinks most."""
    margins = [(0, 0)] * len(spans)
    for axis in sorted(range(len(spans)), key=lambda a: spans[a].length / values.shape[a]):
        centres = spans[axis].centres
        inside = np.flatnonzero((centres >= 0) & (centres < values.shape[axis]))
        before = int(inside[0]) if inside.size else 0
        margins[axis] = before, len(centres) - before - len(inside)
        values = _along(values, axis, centres[inside], nearest)
    return values, margins


def _along(values: Array, axis: int, centres: Array, nearest: bool) -> Array:
    cells = centres.astype(np.intp)
    on_cells = np.allclose(centres - cells, 0.5, rtol=0, atol=1e-4)
    if on_cells and len(cells) and abs(cells[-1] - cells[0]) == len(cells) - 1:
        run = values.swapaxes(0, axis)[cells.min() : cells.max() + 1]  # a view, so no copy
        return run[:: 1 if cells[0] <= cells[-1] else -1].swapaxes(0, axis)
    if nearest or on_cells:
        return values.take(cells, axis)
    places = (centres - 0.5).clip(0, values.shape[axis] - 1)
    below = places.astype(np.intp)
    weights = (places - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - axis - 1))
    result = values.take(below, axis).astype(np.float32, copy=False)
    rise = values.take(below + 1, axis, mode="clip").astype(np.float32, copy=False)
    rise -= result
    rise *= weights
    result += rise
    return result
