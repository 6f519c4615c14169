"""`oodgate calibrate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.terminal import complain, show_fields, track
from detectors import DETECTORS
from oodgate.data import Dataset
from oodgate.imaging import Limits
from oodgate.runtime import Classifier, Device

_DATA = "A folder, class folders or a CSV list."


def calibrate(
    model: Annotated[Path, Argument(help="The classifier, as an ONNX file.")],
    train: Annotated[Path, Option(metavar="DATA", help=f"What it was trained on. {_DATA}")],
    calibration: Annotated[Path, Option(metavar="DATA", help="Normal images of other patients.")],
    out: options.BundleOutOption,
    ood: options.OodOption = None,
    detector: Annotated[str, Option(help=f"Decides: {', '.join(DETECTORS)}.")] = "fusion",
    also: Annotated[
        str | None, Option(metavar="NAMES", help="More detectors to report, or `all`.")
    ] = None,
    keep: Annotated[float, Option(help=options.KEEP)] = 0.95,
    confidence: Annotated[float, Option(help=options.CONFIDENCE)] = 0.95,
    group_pattern: options.GroupPatternOption = None,
    seed: Annotated[int, Option(help="Draws the one image of each patient.")] = 0,
    device: options.DeviceOption = Device.AUTO,
    classes: options.ClassesOption = None,
    task: options.TaskOption = None,
    tap: options.TapOption = None,
    size: options.SizeOption = None,
    mean: options.MeanOption = None,
    std: options.StdOption = None,
    resize: options.ResizeOption = None,
    crop_fraction: options.CropFractionOption = None,
    interpolation: options.InterpolationOption = None,
    channel_order: options.ChannelOrderOption = None,
    intensity: options.IntensityOption = None,
    max_unreadable: options.MaxUnreadableOption = 0.05,
    max_bytes: options.MaxBytesOption = Limits().max_bytes,
    max_pixels: options.MaxPixelsOption = Limits().max_pixels,
) -> None:
    """Fit a guard to a classifier, set its threshold, and write a bundle."""
    import calibration as offline
    from cli.summary import show_report

    others = options.names(also and also.lower()) or ()
    choices = offline.Options(
        detector=detector,
        also=tuple(DETECTORS) if others == ("all",) else others,
        keep=keep,
        confidence=confidence,
        classes=options.names(classes),
        seed=seed,
        max_unreadable=max_unreadable,
        device=device,
        limits=Limits(max_bytes=max_bytes, max_pixels=max_pixels),
    )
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
    pattern = options.pattern(group_pattern)
    train_set, calibration_set = Dataset.open(train, pattern), Dataset.open(calibration, pattern)
    ood_sets = [Dataset.open(path) for path in ood or ()]
    classifier = Classifier.load(model, chosen, taps=options.taps(tap), task=task)
    show_fields({"Preprocessing": classifier.preprocessing})
    if not classifier.layers:
        complain("Warning: the model has no feature maps, so the early taps read its pixels.")
    if classifier.normalises_itself and not (mean or classifier.card.preprocessing):
        complain(
            "Warning: the model seems to normalise its own input, which is then done twice. If it "
            "takes 0-1, give --mean 0 --std 1; if it takes 0-255, --mean 0 --std 0.003921569."
        )
    report = offline.calibrate(
        classifier,
        train=train_set,
        calibration=calibration_set,
        out=out,
        ood=ood_sets,
        options=choices,
        track=track,
    )
    show_report(report, out)
