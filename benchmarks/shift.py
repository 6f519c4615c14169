"""How soon the shift alarm comes, and how rarely it comes for nothing.

python -m benchmarks.shift DATA

Each image is judged once. A stream then draws cases with replacement, a patient and then one of
its images, and runs the service's own charts over them until the first alarm.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from PIL import Image, ImageFilter

from benchmarks.corpus import NAMES, Corpus
from benchmarks.tables import check_target, print_table
from detectors import Array
from oodgate import Guard
from oodgate.data import Dataset
from service.shift.cusum import Case, Cusum

Patients = list[list[Case]]
Mix = list[tuple[Patients, float]]

BETWEEN_FALSE_ALARMS = 10_000
STREAMS, CASES = 200, 10_000
TARGETS = {"100% `shift": 8, "20% `near": 120, "blur": 30}  # median cases, on blood


def judged(
    guard: Guard, listing: Path, read: Callable[[Path], bytes] = Path.read_bytes
) -> Patients:
    patients: dict[object, list[Case]] = defaultdict(list)
    for sample in Dataset.open(listing).samples:
        verdict = guard.predict(read(sample.path))
        case = Case(0, verdict.label, verdict.ood.score, verdict.ood.witnesses)
        patients[sample.group or sample.path].append(case)
    return list(patients.values())


def blurred(path: Path) -> bytes:
    Image.open(path).filter(ImageFilter.GaussianBlur(0.8)).save(file := BytesIO(), "PNG")
    return file.getvalue()


def shifted_streams(corpus: Corpus, guard: Guard, test: Patients) -> Iterator[tuple[str, Mix]]:
    for listing in corpus.near_and_shift():
        share = 0.2 if listing.stem.startswith("near") else 1
        yield f"{share:.0%} `{listing.stem}`", [(judged(guard, listing), share), (test, 1 - share)]
    yield "blur of 0.8 px", [(judged(guard, corpus.listing("test"), blurred), 1)]


def clean_streams(corpus: Corpus, test: Patients) -> Iterator[tuple[str, Mix]]:
    """Of all classes, and of each true class alone."""
    samples = Dataset.open(corpus.listing("test")).samples
    labels = list({sample.group or sample.path: sample.label for sample in samples}.values())
    yield "all classes", [(test, 1)]
    for label in sorted(set(map(str, labels))):
        yield label, [([p for p, own in zip(test, labels, strict=True) if own == label], 1)]


def cases_to_alarm(cusum: Cusum, mix: Mix) -> Array:
    """(streams,): infinite where a stream ends with no alarm."""
    rng, (sets, shares) = random.Random(0), zip(*mix, strict=True)

    def run() -> float:
        runs = cusum.start()
        for number, patients in enumerate(rng.choices(sets, shares, k=CASES), 1):
            if cusum.observe(runs, rng.choice(rng.choice(patients))):
                return number
        return np.inf

    return np.array([run() for _ in range(STREAMS)])


def main(data: Path) -> None:
    delays: list[tuple[str, str, float, float]] = []
    false_alarms = []
    for name in NAMES:
        with TemporaryDirectory() as work:
            corpus = Corpus(data, Path(work), name)
            guard = Guard.load(corpus.calibrate())
        cusum = Cusum(guard.manifest, BETWEEN_FALSE_ALARMS)
        test = judged(guard, corpus.listing("test"))
        for stream, mix in shifted_streams(corpus, guard, test):
            median, late = np.percentile(cases_to_alarm(cusum, mix), (50, 90), method="higher")
            delays.append((name, stream, median, late))
        for stream, mix in clean_streams(corpus, test):
            lengths = cases_to_alarm(cusum, mix)
            alarms, cases = np.isfinite(lengths).sum(), np.minimum(lengths, CASES).sum()
            false_alarms.append((name, stream, alarms, CASES * alarms / cases))
    print_table(
        ("Model", "Stream", "Median cases", "90th percentile"),
        [(name, stream, f"{median:g}", f"{late:g}") for name, stream, median, late in delays],
    )
    print_table(
        ("Model", "Clean stream", f"Alarmed, of {STREAMS}", f"False alarms in {CASES:,} cases"),
        [(name, stream, alarms, f"{rate:.2f}") for name, stream, alarms, rate in false_alarms],
    )
    met = [
        check_target(stream, median, high=target)
        for name, stream, median, _ in delays
        for start, target in TARGETS.items()
        if name == "blood" and stream.startswith(start)
    ]
    met.append(check_target("false alarms", max(rate for *_, rate in false_alarms), high=1))
    raise typer.Exit(not all(met))


if __name__ == "__main__":
    typer.run(main)
