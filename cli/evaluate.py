"""`oodgate evaluate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.terminal import complain, track
from oodgate import DataError
from oodgate.data import Dataset
from oodgate.data.dataset import check_labels_occur
from oodgate.imaging import Limits
from oodgate.runtime import Device


def _sets(text: str) -> object:
    return Option(metavar="DATA", help=f"{text} Repeatable.")


def evaluate(
    bundle: Annotated[Path, Argument(help="Written by `oodgate calibrate`.")],
    normal: Annotated[
        Path, Option("--id", metavar="DATA", help="Normal images that the bundle has not seen.")
    ],
    out: options.ReportOutOption,
    shift: Annotated[list[Path] | None, _sets("Known classes from another source.")] = None,
    near: Annotated[list[Path] | None, _sets("Unknown classes of the same modality.")] = None,
    far: Annotated[list[Path] | None, _sets("Another modality.")] = None,
    hold_out: options.HoldOutOption = None,
    full_spectrum: options.FullSpectrumOption = False,
    stress: Annotated[
        bool | None, Option(help="Spoil normal images.", show_default="if there is no OOD set")
    ] = None,
    thumbnails: Annotated[bool, Option(help="Show the worst cases and their file names.")] = True,
    group_pattern: options.GroupPatternOption = None,
    device: options.DeviceOption = Device.AUTO,
    max_unreadable: options.MaxUnreadableOption = 0.05,
    max_bytes: options.MaxBytesOption = Limits().max_bytes,
    max_pixels: options.MaxPixelsOption = Limits().max_pixels,
    max_voxels: options.MaxVoxelsOption = Limits().max_voxels,
    max_unpacked_bytes: options.MaxUnpackedOption = Limits().max_unpacked_bytes,
) -> None:
    """Measure each detector of a bundle, and the classifier, and write a report."""
    from calibration import Options, evaluation
    from calibration.evaluation.results import Role
    from cli.findings import show_evaluation

    pattern = options.pattern(group_pattern)

    def opened(path: Path) -> Dataset:
        """Another site's files may be named in another way."""
        try:
            return Dataset.open(path, pattern, "test")
        except DataError as error:
            dataset = Dataset.open(path, split="test")
            complain(f"Warning: {error}, so each image of {dataset.name} counts as a patient.")
            return dataset

    whole, unknown = Dataset.open(normal, pattern, "test"), options.names(hold_out) or ()
    check_labels_occur(unknown, [whole])
    kept, held_out = whole.divided(unknown)
    sets = [(Role.ID, kept)]
    if hold_out:
        sets.append((Role.NEAR, replace(held_out, path=Path("held_out"))))
    sets += [(Role.SHIFT, opened(path).divided(unknown)[0]) for path in shift or ()]
    for role, paths in ((Role.NEAR, near), (Role.FAR, far)):
        sets += [(role, opened(path)) for path in paths or ()]
    limits = options.limits(max_bytes, max_pixels, max_voxels, max_unpacked_bytes)
    out.mkdir(parents=True, exist_ok=True)  # before the work, in case it cannot be made
    found = evaluation.evaluate(
        bundle,
        sets,
        full_spectrum=full_spectrum,
        with_stress=stress,
        options=Options(device=device, max_unreadable=max_unreadable, limits=limits),
        track=track,
    )
    evaluation.write_report(found, out, thumbnails)
    show_evaluation(found, out)
