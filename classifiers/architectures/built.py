"""What each library's models are brought to."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from math import floor
from statistics import fmean

from PIL.Image import Image
from torch import Tensor, nn

from oodgate.data.rules import label_key
from oodgate.runtime import ModelCard

Size = tuple[int, int]


@dataclass(frozen=True)
class Built:
    model: nn.Module  # from images to logits, a plain tensor
    head: list[nn.Parameter]  # the new layers, which head-only training trains
    defaults: dict[str, object]  # for PreprocessingOptions.over


@dataclass(frozen=True)
class Trained:
    """A model with its weights, and what came with them."""

    model: nn.Module
    defaults: dict[str, object]
    card: ModelCard = field(default_factory=ModelCard)
    transform: Callable[[Image], Tensor] | None = None  # the library's own preprocessing


def stem(model: nn.Module) -> tuple[str, nn.Conv2d | nn.Conv3d] | None:
    """The first convolution, by its name."""
    layers = model.named_modules()
    return next(((n, m) for n, m in layers if isinstance(m, nn.Conv2d | nn.Conv3d)), None)


def normalisation(mean: Sequence[float], std: Sequence[float], channels: int) -> dict[str, object]:
    """For another number of channels than the library's, their average."""
    return {"channels": channels} | {
        name: tuple(values) if len(values) == channels else (round(fmean(values), 3),)
        for name, values in (("mean", mean), ("std", std))
    }


def central_crop(kept: int, resized: int) -> dict[str, object]:
    """The fraction is rounded down, so that dividing by it never falls short of `resized`."""
    steps = floor(10_000 * min(kept / resized, 1))
    steps -= int(kept / (steps / 10_000)) < resized
    return {"resize": "crop", "crop_fraction": steps / 10_000}


def named(classes: Iterable[object]) -> tuple[str, ...]:
    """A name that occurs twice, as ImageNet's "crane" does, gets its index after it."""
    names = [str(name) for name in classes]
    counts = Counter(map(label_key, names))
    return tuple(f"{n} ({i})" if counts[label_key(n)] > 1 else n for i, n in enumerate(names))
