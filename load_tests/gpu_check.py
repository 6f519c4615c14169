"""Whether a GPU scores as the CPU does, and how fast. `make gpu-check` runs this.

python -m load_tests.gpu_check [--device cuda|tensorrt] [--work FOLDER]
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import typer

from benchmarks.tables import check_target, print_table
from detectors import Array
from load_tests.bare import Bare, medians
from load_tests.servers import oodgate_service
from load_tests.workload import Workload
from oodgate import Guard, OodgateError
from oodgate.runtime import Classifier, Device, Precision
from oodgate.runtime.network import BATCH_SIZE

SIZE, SECONDS = 224, 5


class Comparison(NamedTuple):
    moved: float  # the most that a score did, in deviations of the scores
    same_class: float


def compared(workload: Workload, precision: Precision, device: Device) -> Comparison:
    """With the fp32 bundle on the CPU. Batches of each size take each of the bound buffers."""
    reference = Guard.load(workload.bundle(SIZE, Precision.FP32), device=Device.CPU)
    guard = Guard.load(workload.bundle(SIZE, precision), device=device)
    (expected, classes), (found, labels) = (_judged(g, workload.files) for g in (reference, guard))
    return Comparison(np.abs(found - expected).max() / expected.std(), np.mean(labels == classes))


def timings(workload: Workload, precision: Precision, device: Device) -> list[str]:
    bare, cells = Bare(workload, SIZE, precision, device), []
    for images in (1, BATCH_SIZE):
        guarded, alone = medians([bare.guarded(images), bare.model(images)], SECONDS)
        cells.append(f"{1000 * guarded:.2f} / {1000 * alone:.2f} ms")
    bundle = workload.bundle(SIZE, precision)
    with oodgate_service(bundle, workload.files, f"--device={device}") as (_, client):
        lone, many = client.in_turn(1, SECONDS), client.in_turn(32, SECONDS)
    return [*cells, f"{1000 * np.median(lone.answered):.1f} ms", f"{many.rate:.0f}"]


def _judged(guard: Guard, files: list[bytes]) -> tuple[Array, Array]:
    parts = np.split(np.array(files, object), np.arange(1, BATCH_SIZE + 1).cumsum())
    outcomes = [outcome for part in parts for outcome in guard.predict_many(part)]
    verdicts = [outcome for outcome in outcomes if not isinstance(outcome, OodgateError)]
    assert len(verdicts) == len(files), "an image was refused"
    scores, labels = zip(*((v.ood.score, v.prediction.label) for v in verdicts), strict=True)
    return np.array(scores), np.array(labels)


def main(device: Device = Device.CUDA, work: Path | None = None) -> None:
    with TemporaryDirectory() as scratch:
        workload = Workload((work or Path(scratch)).resolve())
        try:
            Classifier.load(workload.model(SIZE)).network([], device)
        except OodgateError as error:
            raise SystemExit(f"Nothing was checked: {error}") from None
        precisions = Precision.FP32, Precision.TF32, Precision.FP16
        found = {precision: compared(workload, precision, device) for precision in precisions}
        rows = [
            (p, f"{c.moved:.2g}", f"{c.same_class:.1%}", *timings(workload, p, device))
            for p, c in found.items()
        ]
    against = "Scores moved", "Same class"
    speed = "Guarded / bare", f"At {BATCH_SIZE} images", "One client", "Requests a second"
    print_table(("Precision", *against, *speed), rows)
    met = check_target("fp32 scores moved, in deviations", found[Precision.FP32].moved, high=0.01)
    raise typer.Exit(not met)


if __name__ == "__main__":
    typer.run(main)
