"""`oodgate score`"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli import options
from cli.spreadsheet import csv_writer
from cli.terminal import say, track
from oodgate import DataError, Guard, Limits, OptionError, RefusalError, Verdict
from oodgate.data import Dataset
from oodgate.runtime import Device

COLUMNS = ("path", "label", "confidence", "flagged", "score", "p_value", "reason", "error")


def score(
    bundle: Annotated[Path, Argument(help="Written by `oodgate calibrate`.")],
    data: Annotated[list[Path], Argument(help="Images, folders or CSV lists.")],
    out: Annotated[Path, Option(help="The CSV file to write, one row for each image.")],
    device: options.DeviceOption = Device.AUTO,
    max_bytes: options.MaxBytesOption = Limits().max_bytes,
    max_pixels: options.MaxPixelsOption = Limits().max_pixels,
) -> None:
    """Judge images offline, as the service would."""
    samples = [s for source in data for s in Dataset.open(source, split="test").samples]
    paths = [sample.path for sample in samples]
    if out.exists() and any(path.exists() and out.samefile(path) for path in (*data, *paths)):
        raise OptionError(f"--out would overwrite {out}, which is one of the inputs")
    limits = Limits(max_bytes=max_bytes, max_pixels=max_pixels)
    guard = Guard.load(bundle, device=device, limits=limits)
    counts: Counter[str] = Counter()
    with csv_writer(out, COLUMNS) as write:
        outcomes = guard.predict_many(sample.file for sample in track(samples, "score"))
        for path, outcome in zip(paths, outcomes, strict=True):
            write({"path": str(path), **_cells(outcome)})
            if isinstance(outcome, RefusalError):
                counts["refused"] += 1
            else:
                counts["flagged" if outcome.ood.flagged else "accepted"] += 1
    if counts["refused"] == len(paths):
        raise DataError(f"no image could be judged; the `error` column of {out} says why")
    say(
        f"Wrote {out}: {counts['accepted']:,} accepted, {counts['flagged']:,} flagged, "
        f"{counts['refused']:,} not judged, on {guard.device}."
    )
    if not guard.manifest.promise.certified:
        say(str(guard.manifest.promise))


def _cells(outcome: Verdict | RefusalError) -> dict[str, object]:
    if isinstance(outcome, RefusalError):  # flagged, so that no filter takes it for a normal image
        return {"flagged": True, "error": f"{outcome.cause}: {outcome}"}
    prediction, ood = outcome.prediction, outcome.ood
    label = prediction.label if prediction.findings is None else "|".join(prediction.findings)
    return {
        "label": label,
        "confidence": prediction.confidence,
        "flagged": ood.flagged,
        "score": ood.score,
        "p_value": ood.p_value,
        "reason": ood.reason,
    }
