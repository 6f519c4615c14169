"""Measure what a lower precision changes in a classifier's accuracy and in its guard's detection.

    python -m benchmarks.precisions DATA

Each classifier is calibrated once for each engine, with the other settings at their defaults.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.corpus import CORPUS_NAMES, Corpus
from benchmarks.engines import ENGINES, FP32
from benchmarks.tables import print_header, print_row
from calibration.metrics import fpr95
from detectors import Array
from oodgate import Guard, Verdict
from oodgate.data import Dataset

HEADER = (
    *("Model", "Precision", "Accuracy", "Same class as fp32", "`test` flagged"),
    *("Mean FPR95, near and shift", "Mean FPR95, artefacts"),
)


def judge(guard: Guard, listing: Path) -> list[Verdict]:
    return [guard.predict(sample) for sample in Dataset.open(listing).samples]


def scores_of(verdicts: list[Verdict]) -> Array:
    return np.array([verdict.ood.score for verdict in verdicts])


def table_rows(corpus: Corpus) -> Iterator[tuple[str, ...]]:
    """Calibrate the corpus's classifier for each engine, and yield each one's row of the table."""
    truth = [sample.label for sample in Dataset.open(corpus.listing("test")).samples]
    predictions = {}
    for engine in ENGINES:
        flags = f"--precision={engine.precision}", f"--device={engine.device}"
        guard = Guard.load(corpus.calibrate(*flags), device=engine.device)
        test = judge(guard, corpus.listing("test"))
        predictions[engine] = labels = np.array([verdict.label for verdict in test])
        by_image = labels == truth, labels == predictions[FP32], [v.ood.flagged for v in test]
        by_set = (
            [fpr95(scores_of(test), scores_of(judge(guard, listing))) for listing in listings]
            for listings in (corpus.near_and_shift_sets(), corpus.artefact_sets())
        )
        percentages = (f"{100 * np.mean(values):.1f}" for values in (*by_image, *by_set))
        yield corpus.name, str(engine), *percentages


def main(data: Path) -> None:
    """Print each model's accuracy and detection figures in each precision, in percent."""
    print_header(HEADER)
    with TemporaryDirectory() as scratch:
        for name in CORPUS_NAMES:
            for row in table_rows(Corpus(data, Path(scratch), name)):
                print_row(row)


if __name__ == "__main__":
    typer.run(main)
