"""A PyTorch classifier to one ONNX file that describes itself and is known to agree with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from pydantic import ValidationError
from torch import nn

from classifiers.checkpoints import load_timm
from classifiers.conversion import check_gradient, check_logits, to_onnx
from classifiers.gradient import gradient_module
from oodgate.errors import OptionError, explain
from oodgate.imaging import Preprocessing, PreprocessingOptions
from oodgate.imaging.probes import probe_tensors
from oodgate.runtime import Device, ModelCard, Task
from oodgate.runtime.companions import GRADIENT, companion_path
from oodgate.runtime.session import Session


@dataclass(frozen=True)
class Exported:
    card: ModelCard
    outputs: int
    difference: float  # the largest between PyTorch's logits and ONNX Runtime's


def export_timm(
    checkpoint: Path,
    arch: str,
    out: Path,
    options: PreprocessingOptions,
    classes: Sequence[str] | None = None,
    task: Task | None = None,
    gradient: bool = False,
) -> Exported:
    """Size, mean and deviation default to the architecture's.

    Its crop does not: that belongs to ImageNet's recipe, which fine-tuning seldom keeps.
    """
    model = load_timm(checkpoint, arch, options.size)
    config: dict[str, tuple[float, ...]] = model.pretrained_cfg  # type: ignore[assignment]
    channels = next(p.shape[1] for p in model.parameters() if p.ndim == 4 and len(p) > 1)
    defaults: dict[str, object] = {"size": config["input_size"][1:], "channels": channels}
    for name in ("mean", "std"):
        values = config[name]
        defaults[name] = values if len(values) == channels else (round(float(np.mean(values)), 3),)
    try:
        preprocessing = options.over(defaults)
    except ValidationError as error:
        raise OptionError(explain(error)) from error
    exported = export(model, out, preprocessing, classes, task)
    if gradient:
        export_gradient(model, companion_path(out, GRADIENT), preprocessing)
    return exported


def export(
    model: nn.Module,
    out: Path,
    preprocessing: Preprocessing,
    classes: Sequence[str] | None = None,
    task: Task | None = None,
) -> Exported:
    """Write the file only if ONNX Runtime agrees with PyTorch, at another batch size too."""
    probes = probe_tensors(preprocessing)
    with torch.no_grad():
        expected = model.eval()(torch.from_numpy(probes)).numpy()
    outputs = expected.shape[1]
    count = 2 if outputs == 1 and task is not Task.MULTILABEL else outputs
    if classes is not None and len(classes) != count:
        raise OptionError(f"the model has {count} classes, but {len(classes)} are named")

    example = {"image": torch.from_numpy(probes[:2])}
    graph = to_onnx(model, example, ["logits"], dynamic_shapes=({0: "images"},))
    card = ModelCard(preprocessing=preprocessing, classes=classes and tuple(classes), task=task)
    card.write(graph)
    data = graph.SerializeToString()
    actual = Session(data, {"image": probes[:1]}, Device.CPU).run({"image": probes})["logits"]
    difference = check_logits(actual, expected)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(data)
    return Exported(card, outputs, difference)


def export_gradient(model: nn.Module, out: Path, preprocessing: Preprocessing) -> None:
    """For one image at a time. Written only if it agrees with PyTorch's on another image."""
    example, other = torch.randn(
        2,
        1,
        preprocessing.channels,
        *preprocessing.size,
        generator=torch.Generator().manual_seed(0),
    )
    logits = model.eval()(other.requires_grad_())
    weights = torch.linspace(1, -0.5, logits.shape[1])[None]
    (expected,) = torch.autograd.grad(logits, other, weights)
    inputs = {"image": example.detach(), "weights": weights}
    graph = to_onnx(gradient_module(model, *inputs.values()), inputs, ["gradient", "logits"])
    data, feed = (
        graph.SerializeToString(),
        {"image": other.detach().numpy(), "weights": weights.numpy()},
    )
    actual = Session(data, feed, Device.CPU).run(feed)["gradient"]
    check_gradient(actual, expected.numpy(), 0.02)
    out.write_bytes(data)
