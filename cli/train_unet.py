"""`oodgate train-unet`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.extras import require
from cli.terminal import say, show_fields, track
from oodgate.data import Dataset
from oodgate.errors import DataError, OptionError

METHODS = ("ensemble", "mc-dropout", "g-odin", "mood-1")

_SIZE = "The window, in multiples of 8. By default the median scan's size, up to 64 a side."
_ALSO = f"Also write what these detectors run: {', '.join(METHODS)}, or all."


def train_unet(
    data: Annotated[Path, Argument(help="A list of volumes with a `mask` column.")],
    out: Annotated[Path, Option(help="The ONNX file to write. Its companions go beside it.")],
    also: Annotated[str | None, Option(metavar="A,B", help=_ALSO)] = None,
    size: Annotated[str | None, Option(metavar="X,Y,Z", help=_SIZE)] = None,
    spacing: options.SpacingOption = None,
    orientation: options.OrientationOption = None,
    intensity: options.IntensityOption = None,
    classes: options.ClassesOption = None,
    steps: Annotated[int, Option(min=1, help="Of training, for each network.")] = 250,
    seed: Annotated[int, Option(min=0, help="Of the weights and the windows.")] = 0,
) -> None:
    """Train a small 3D U-Net to segment volumes, and write it as ONNX."""
    methods = _methods(also)
    chosen = options.preprocessing_options(
        size, spacing=spacing, orientation=orientation, intensity=intensity
    )
    dataset = Dataset.open(data).as_studies()
    if not any(sample.mask for sample in dataset.samples) and methods != {"mood-1"}:
        raise DataError(
            f"{data} names no masks: give a list with a `mask` column. "
            "Only `--also mood-1`, on its own, trains without them"
        )
    options.check_model_out(out)
    require("torch", "torch", "onnxscript")
    from classifiers.segmentation import foreign_patches
    from classifiers.segmentation.data import TrainingData
    from classifiers.segmentation.trainer import Trainer

    training = TrainingData.read(dataset, chosen, options.names(classes), track)
    out.parent.mkdir(parents=True, exist_ok=True)
    model, *companions = Trainer(training, steps, seed, track).write(out, methods)
    show_fields(
        {
            "Wrote": model,
            "Companions": ", ".join(path.name for path in companions) or "none",
            "Preprocessing": training.preprocessing,
            "Classes": ", ".join(training.classes or foreign_patches.CLASSES),
        }
    )
    if training.classes is None:
        say(f"There are no masks, so {out.name} is MOOD-1's first member: it finds foreign voxels.")


def _methods(also: str | None) -> set[str]:
    names = set(options.names(also) or ())
    if unknown := sorted(names - {*METHODS, "all"}):
        raise OptionError(f"--also takes {', '.join(METHODS)} or all, got {unknown[0]!r}")
    return set(METHODS) if "all" in names else names
