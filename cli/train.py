"""`oodgate train`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.extras import require
from cli.terminal import track
from oodgate.data import Dataset
from oodgate.data.dataset import check_labels_occur
from oodgate.runtime import Device, Task

RATE, HEAD_RATE = 3e-4, 1e-2

_ARCH = "A timm name such as resnet18, torchvision:NAME or hf:REPO_OR_FOLDER."
_RATE = Option(help="The peak learning rate.", show_default=f"{RATE}; {HEAD_RATE} for a head")
_AUGMENT = Option(help="Flip, warp and tint at random.", show_default="unless --head-only")


def _own(purpose: str) -> object:
    return Option(metavar="DATA", help=f"Your own set for {purpose}, in place of a part of DATA.")


def train(
    data: Annotated[Path, Argument(help="Class folders, a CSV list or a MedMNIST file.")],
    arch: Annotated[str, Option(help=_ARCH)],
    out: Annotated[Path, Option(metavar="DIR", help="For the model, its weights and the lists.")],
    epochs: Annotated[int, Option(min=1, help="At most; it stops when it no longer gains.")] = 20,
    batch_size: Annotated[int, Option(min=2, help="Images in each step.")] = 32,
    rate: Annotated[float | None, _RATE] = None,
    head_only: Annotated[
        bool, Option("--head-only", help="Train only the new layers, which is fast on a CPU.")
    ] = False,
    augment: Annotated[bool | None, _AUGMENT] = None,
    class_weights: Annotated[bool, Option(help="Let each class count alike in the loss.")] = True,
    pretrained: Annotated[bool, Option(help="Start from the published weights.")] = True,
    tune_threshold: Annotated[
        bool, Option("--tune-threshold", help="Of two classes, decide where F1 is best.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out.")] = False,
    seed: Annotated[int, Option(min=0, help="Of the split, the weights and the batches.")] = 0,
    validation: Annotated[Path | None, _own("early stopping")] = None,
    calibration: Annotated[Path | None, _own("`calibrate`")] = None,
    group_pattern: options.GroupPatternOption = None,
    hold_out: options.HoldOutOption = None,
    device: Annotated[
        Device, Option(metavar="auto|cpu|cuda", help="auto takes CUDA.", case_sensitive=False)
    ] = Device.AUTO,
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
    max_unreadable: options.MaxUnreadableOption = 0.05,
) -> None:
    """Fine-tune a classifier on labelled images, and write it ready for `calibrate`."""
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
    paths = {"train": data, "validation": validation, "calibration": calibration}
    datasets = _opened(paths, group_pattern, options.names(hold_out) or ())
    require("torch", "torch", "torchvision", "timm", "onnxscript")
    from calibration import Options
    from calibration.certification import patients_needed
    from classifiers.finetuning.folder import RunFolder
    from classifiers.finetuning.plan import Plan
    from classifiers.finetuning.run import Run, torch_device
    from classifiers.finetuning.settings import Settings
    from cli.training_run import carry_out

    settings = Settings(
        arch=arch,
        pretrained=pretrained,
        head_only=head_only,
        epochs=epochs,
        batch_size=batch_size,
        rate=(HEAD_RATE if head_only else RATE) if rate is None else rate,
        augment=not head_only if augment is None else augment,
        class_weights=class_weights,
        tune_threshold=tune_threshold,
        task=task or Task.MULTICLASS,
        seed=seed,
    )
    folder, hardware = RunFolder(out), torch_device(device)
    folder.check_free(resume)
    later = Options(max_unreadable=max_unreadable)  # as `calibrate` will have them
    needed = patients_needed(later.keep, later.confidence)
    plan = Plan.make(
        datasets,
        settings,
        chosen,
        classes=options.names(classes),
        to_certify=needed,
        max_unreadable=later.max_unreadable,
        track=track,
    )
    carry_out(Run(plan, folder, hardware, track), needed)


def _opened(
    paths: dict[str, Path | None], group_pattern: str | None, held_out: tuple[str, ...]
) -> dict[str, Dataset]:
    pattern = options.pattern(group_pattern)
    whole = {
        name: Dataset.open(path, pattern, "train" if name == "train" else "val")
        for name, path in paths.items()
        if path
    }
    check_labels_occur(held_out, list(whole.values()))
    return {name: dataset.divided(held_out)[0] for name, dataset in whole.items()}
