"""`oodgate export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.extras import require
from cli.terminal import show_fields
from oodgate.runtime.companions import GRADIENT, companion_path


def export(
    checkpoint: Annotated[Path, Argument(help="A state dict: safetensors, or from torch.save.")],
    arch: Annotated[str, Option(help="The timm architecture, such as resnet18.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    gradient: Annotated[
        bool, Option("--gradient", help="Also write the graph that the odin detector needs.")
    ] = False,
    classes: options.ClassesOption = None,
    task: options.TaskOption = None,
    size: options.SizeOption = None,
    mean: options.MeanOption = None,
    std: options.StdOption = None,
    resize: options.ResizeOption = None,
    crop_fraction: options.CropFractionOption = None,
    interpolation: options.InterpolationOption = None,
    channel_order: options.ChannelOrderOption = None,
    intensity: options.IntensityOption = None,
) -> None:
    """Turn a timm checkpoint into ONNX, with its preprocessing and classes inside."""
    chosen = options.preprocessing_options(
        size,
        mean,
        std,
        resize=resize,
        crop_fraction=crop_fraction,
        interpolation=interpolation,
        channel_order=channel_order,
        intensity=intensity,
    )
    require("torch", "torch", "timm", "onnxscript")
    from classifiers.export import export_timm

    exported = export_timm(checkpoint, arch, out, chosen, options.names(classes), task, gradient)
    unnamed = f"{exported.outputs} output(s), not named; `calibrate` takes the sorted labels"
    show_fields(
        {
            "Wrote": f"{out}, and {companion_path(out, GRADIENT)}" if gradient else out,
            "Preprocessing": exported.card.preprocessing,
            "Classes": ", ".join(exported.card.classes or [unnamed]),
            "Check": f"the logits are within {exported.difference:.1e} of PyTorch's",
        }
    )
