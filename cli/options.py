"""Options that several commands take, so that each has one name and one meaning."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli.option_groups import Group
from oodgate.data import ListLayout
from oodgate.errors import OptionError
from oodgate.imaging import ChannelOrder, Interpolation, Limits, PreprocessingOptions, Resize
from oodgate.review_rule import Demands
from oodgate.runtime import Device, Task

KEEP = "The share of normal images that must pass without a flag."
CONFIDENCE = "The confidence with which each promise must hold; 0 uses a plain quantile."
DEVICE = (
    "Where the model runs. auto picks OpenVINO for bf16, or for int8 that was calibrated there, "
    "and else CUDA if it works. It never picks TensorRT."
)
MAX_UNREADABLE = 0.05
_PREPROCESSING, _MODEL, _LIMITS = "Preprocessing", "Model", "Limits"
_LISTS = "Lists with other columns"
_REVIEW = "Accept or review"
_DEFAULT = Limits()


def _text_option(metavar: str, text: str, panel: str) -> object:
    return Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def _choice_option(text: str, panel: str | None, metavar: str | None = None) -> object:
    return Option(metavar=metavar, help=text, rich_help_panel=panel, case_sensitive=False)


SizeOption = Annotated[
    str | None, _text_option("H,W|X,Y,Z", "The model's input size.", _PREPROCESSING)
]
MeanOption = Annotated[
    str | None,
    _text_option("R,G,B", "The mean to subtract from pixels scaled to 0-1.", _PREPROCESSING),
]
StdOption = Annotated[
    str | None,
    _text_option("R,G,B", "The standard deviation to divide the pixels by.", _PREPROCESSING),
]
ResizeOption = Annotated[
    Resize | None, _choice_option("How to bring an image to the model's size.", _PREPROCESSING)
]
CropFractionOption = Annotated[
    float | None,
    _text_option("SHARE", "The share of the short side that --resize crop keeps.", _PREPROCESSING),
]
InterpolationOption = Annotated[
    Interpolation | None, _choice_option("The resizing filter.", _PREPROCESSING)
]
ChannelOrderOption = Annotated[
    ChannelOrder | None,
    _choice_option("The order of colours that the model expects.", _PREPROCESSING),
]
IntensityOption = Annotated[
    str | None,
    _text_option(
        "RULE",
        "How to scale a file's values: auto, minmax, zscore, window:LOW,HIGH or "
        "percentile:LOW,HIGH.",
        _PREPROCESSING,
    ),
]
SlicesOption = Annotated[
    bool | None,
    Option(
        help="Judge a whole stack by running a 2D model on each of its slices.",
        show_default="if the calibration data is stacks",
        rich_help_panel=_PREPROCESSING,
    ),
]
OrientationOption = Annotated[
    str | None,
    _text_option(
        "RAS",
        "Reorient stacks so that their axes point to these sides of the patient.",
        _PREPROCESSING,
    ),
]
SpacingOption = Annotated[
    str | None,
    _text_option("X,Y,Z", "Resample volumes to this voxel size, in millimetres.", _PREPROCESSING),
]
ClassesOption = Annotated[
    str | None, _text_option("A,B", "The class names, in the order of the model's outputs.", _MODEL)
]
TaskOption = Annotated[
    Task | None,
    _choice_option(
        "multiclass applies a softmax to the outputs, and multilabel a sigmoid to each.",
        _MODEL,
        "multiclass|multilabel",
    ),
]
DecisionThresholdOption = Annotated[
    float | None,
    _text_option(
        "P", "Predict the second of two classes when its probability is at least this.", _MODEL
    ),
]
TapOption = Annotated[
    list[str] | None,
    _text_option(
        "ROLE=TENSOR",
        "Name the model's tensor that detectors read in a role, such as stage2. Repeatable.",
        _MODEL,
    ),
]
ReviewOption = Annotated[
    float | None,
    _text_option(
        "SHARE",
        "Review this share of normal images: those that the classifier is least sure of. With "
        "none of these options, flag and doubt together hold up to 15% at the default --keep.",
        _REVIEW,
    ),
]
MaxErrorOption = Annotated[
    float | None,
    _text_option(
        "RATE", "Certify that at most this share of the accepted predictions is wrong.", _REVIEW
    ),
]
MaxMissedOption = Annotated[
    list[str] | None,
    _text_option(
        "CLASS=RATE",
        "Certify that at most this share of a class's true cases is accepted as something else. "
        "Repeatable.",
        _REVIEW,
    ),
]
DeviceOption = Annotated[Device, _choice_option(DEVICE, None)]
TrainingDeviceOption = Annotated[
    Device,
    _choice_option("Where to train. auto picks CUDA if there is a GPU.", None, "auto|cpu|cuda"),
]

MaxBytesOption = Annotated[
    int, Option(help="Refuse files of more bytes than this.", rich_help_panel=_LIMITS)
]
MaxPixelsOption = Annotated[
    int, Option(help="Refuse pictures of more pixels than this.", rich_help_panel=_LIMITS)
]
MaxVoxelsOption = Annotated[
    int, Option(help="Refuse stacks of more voxels than this.", rich_help_panel=_LIMITS)
]
MaxUnpackedOption = Annotated[
    int,
    Option(
        help="Refuse compressed files that unpack to more bytes than this.", rich_help_panel=_LIMITS
    ),
]
MaxUnreadableOption = Annotated[
    float,
    Option(
        help="Stop if more than this share of a data set cannot be read.", rich_help_panel=_LIMITS
    ),
]
BundleArgument = Annotated[Path, Argument(help="The folder that `oodgate calibrate` wrote.")]
ModelOutOption = Annotated[Path, Option(metavar="MODEL.onnx", help="The ONNX file to write.")]
BundleOutOption = Annotated[Path, Option(metavar="BUNDLE", help="The folder to write.")]
OodOption = Annotated[
    list[Path] | None,
    Option(
        metavar="DATA", help="Out-of-distribution (OOD) images to measure detection on. Repeatable."
    ),
]
GroupPatternOption = Annotated[
    str | None,
    Option(
        metavar="REGEX", help="A regular expression that finds the patient's id in a file's path."
    ),
]
PathColumnOption = Annotated[
    list[str] | None, _text_option("NAME", "The column of image files. Repeatable.", _LISTS)
]
LabelColumnOption = Annotated[
    list[str] | None,
    _text_option(
        "NAME",
        "The column of labels. Repeat it for a list that has a column of 0 and 1 for each class.",
        _LISTS,
    ),
]
PatientColumnOption = Annotated[
    list[str] | None, _text_option("NAME", "The column of patient ids. Repeatable.", _LISTS)
]
ImageFolderOption = Annotated[
    list[Path] | None,
    _text_option(
        "DIR", "The folder that holds the listed images, at any depth. Repeatable.", _LISTS
    ),
]
InheritDemandsOption = Annotated[
    bool,
    Option(
        help="Keep the old bundle's --review, --max-error and --max-missed, where they are not "
        "given again.",
        rich_help_panel=_REVIEW,
    ),
]
HoldOutOption = Annotated[
    str | None, Option(metavar="A,B", help="Labels that count as OOD, not as normal.")
]
ReportOutOption = Annotated[
    Path,
    Option(metavar="DIR", file_okay=False, help="The folder for report.html and metrics.json."),
]
FullSpectrumOption = Annotated[
    bool, Option("--full-spectrum", help="Count shifted sets as normal, not as OOD.")
]


def preprocessing_options(
    size: SizeOption = None,
    mean: MeanOption = None,
    std: StdOption = None,
    resize: ResizeOption = None,
    crop_fraction: CropFractionOption = None,
    interpolation: InterpolationOption = None,
    channel_order: ChannelOrderOption = None,
    intensity: IntensityOption = None,
    slices: SlicesOption = None,
    orientation: OrientationOption = None,
    spacing: SpacingOption = None,
) -> PreprocessingOptions:
    """Gather the preprocessing options into one value."""
    return PreprocessingOptions(
        size=_numbers(size),
        mean=_numbers(mean),
        std=_numbers(std),
        resize=resize,
        crop_fraction=crop_fraction,
        interpolation=interpolation,
        channel_order=channel_order,
        intensity=intensity,
        slices=slices,
        orientation=orientation,
        spacing=_numbers(spacing),
    )


def limits(
    max_bytes: MaxBytesOption = _DEFAULT.max_bytes,
    max_pixels: MaxPixelsOption = _DEFAULT.max_pixels,
    max_voxels: MaxVoxelsOption = _DEFAULT.max_voxels,
    max_unpacked_bytes: MaxUnpackedOption = _DEFAULT.max_unpacked_bytes,
) -> Limits:
    """Gather the options that limit a file's size into one value."""
    return Limits(
        max_bytes=max_bytes,
        max_pixels=max_pixels,
        max_voxels=max_voxels,
        max_unpacked_bytes=max_unpacked_bytes,
    )


def list_layout(
    path_column: PathColumnOption = None,
    label_column: LabelColumnOption = None,
    patient_column: PatientColumnOption = None,
    image_folder: ImageFolderOption = None,
) -> ListLayout:
    """Gather the options that say how to read a list into one value."""
    return ListLayout(
        path_columns=tuple(path_column or ()),
        label_columns=tuple(label_column or ()),
        patient_columns=tuple(patient_column or ()),
        image_folders=tuple(image_folder or ()),
    )


def demands(
    review: ReviewOption = None,
    max_error: MaxErrorOption = None,
    max_missed: MaxMissedOption = None,
) -> Demands:
    """Gather the options that set the review rule into one value."""
    rates: dict[str, str] = {}
    for pair in max_missed or ():
        name, _, rate = map(str.strip, pair.rpartition("="))
        if not name:
            raise OptionError(f"--max-missed must be CLASS=RATE, such as glioma=0.05, got {pair!r}")
        if name in rates:
            raise OptionError(f"--max-missed names {name!r} twice: give each class one rate")
        rates[name] = rate
    return Demands(review=review, max_error=max_error, max_missed=rates)


def preprocessing_group(*only: str) -> Group:
    """Return the group of preprocessing options: all of them, or only those that are named."""
    return Group(preprocessing_options, *only)


LimitsGroup = Annotated[Limits, Group(limits)]
DemandsGroup = Annotated[Demands, Group(demands)]
NO_DEMANDS = Demands()
LayoutGroup = Annotated[ListLayout, Group(list_layout)]
OF_PICTURES = (
    *("size", "mean", "std", "resize", "crop_fraction"),
    *("interpolation", "channel_order", "intensity"),
)


def check_model_out(out: Path, source: str = "") -> None:
    """Require `out` to be an .onnx file other than `source`, so that no input is overwritten."""
    if out.is_dir() or out.suffix.lower() != ".onnx" or out.resolve() == Path(source).resolve():
        raise OptionError(f"--out must be a file of its own that ends in .onnx, got {out}")


def names(text: str | None) -> tuple[str, ...] | None:
    """Split a comma-separated list of names."""
    return None if text is None else tuple(name.strip() for name in text.split(","))


def taps(pairs: list[str] | None) -> dict[str, str]:
    """Parse each --tap into a role and the name of its tensor."""
    if bad := [pair for pair in pairs or () if "=" not in pair]:
        raise OptionError(f"--tap must be ROLE=TENSOR, got {bad[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs or ())


def pattern(text: str | None) -> re.Pattern[str] | None:
    """Compile --group-pattern."""
    try:
        return None if text is None else re.compile(text)
    except re.error as error:
        raise OptionError(f"--group-pattern is not a regular expression: {error}") from error


def _numbers(text: str | None) -> list[str] | None:
    """Split a list of numbers as it is typed or pasted, such as 224x224 or [0.5, 0.5, 0.5]."""
    return None if text is None else re.split(r"\s*[,xX\s]\s*", text.strip("[]() "))
