"""A calibration's outcome, in plain words."""

import shlex
from pathlib import Path

from calibration import Report
from cli.terminal import complain, say, show_fields, show_table
from oodgate.runtime import Task


def show_report(report: Report, out: Path) -> None:
    for skipped in report.skipped:
        complain(f"Skipped {skipped}")
    manifest = report.manifest
    say()
    show_fields(
        {
            "Bundle": f"{out} (id {report.bundle_id}), calibrated on {manifest.calibrated_on}",
            "Classes": ", ".join(manifest.classes),
            "Accuracy": _accuracy(report),
            "Detector": f"{manifest.detector}, fitted on {manifest.training_images:,} images",
            "Threshold": _threshold(report),
        }
    )
    say(f"\n{manifest.promise}")
    if report.unidentified and manifest.promise.certified:
        say(
            f"{report.unidentified:,} calibration images have no patient id, and each counts as a "
            "patient. If patients have several, the promise is too strong: add a `group` column."
        )
    if report.detections:
        _show_detections(report)
    for warning in report.warnings:
        complain(f"\nWarning: {warning}")
    say(f"\nNext: oodgate serve {shlex.quote(str(out))}")


def _accuracy(report: Report) -> str:
    accuracy = report.manifest.accuracy
    if accuracy is None:
        return "unknown: no calibration image is labelled with one of the classes"
    of_what = " (top finding)" if report.manifest.task is Task.MULTILABEL else ""
    return f"{accuracy:.1%} on the calibration images{of_what}"


def _threshold(report: Report) -> str:
    manifest = report.manifest
    value = manifest.detectors[manifest.detector].threshold
    text = f"{value:.4g}, which flags {report.flagged:.1%} of the calibration images"
    if not manifest.promise.certified:
        return f"{text}; not certified"
    return f"{text} (a plain quantile: {report.plain_threshold:.4g}, {report.flagged_plain:.1%})"


def _show_detections(report: Report) -> None:
    say()
    show_table(
        ("OOD set", "Images", "Detector", "AUROC", "FPR95", "Caught", "Caught, plain"),
        [
            (
                found.data,
                found.images,
                found.detector,
                *(f"{x:.1%}" for x in (found.auroc, found.fpr95, found.caught, found.caught_plain)),
            )
            for found in report.detections
        ],
    )
    say(
        "\nFPR95: the share of a set that is accepted when 95% of the calibration images are kept."
        "\nCaught: the share that is flagged at the bundle's threshold, and at the plain quantile."
    )
