"""Three pretrained backbones on the brain data, through `train`, `calibrate` and `compare`.

python -m benchmarks.backbones DATA [--work DIR]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks.corpus import Corpus, oodgate
from benchmarks.tables import print_table
from calibration.comparison.results import Results
from calibration.comparison.tables import ranking_table

# Fixed before any run, at what two cores can do in a quarter of an hour.
_TUNED = "--arch=resnet18.a1_in1k", "--size=128,128", "--epochs=4"
_FROZEN = "--head-only", "--no-augment"
RECIPES = {
    "resnet18-augmented": (*_TUNED, "--augment"),
    "resnet18-plain": (*_TUNED, "--no-augment"),
    "resnet50-head": ("--arch=resnet50.a1_in1k", "--size=128,128", *_FROZEN),
    "dinov2-head": ("--arch=hf:facebook/dinov2-small", "--size=126,126", *_FROZEN),
}


def guarded(brain: Corpus, name: str) -> Path:
    """Steps that an earlier run has finished are not taken again."""
    run, bundle = brain.work / "runs" / name, brain.work / name
    held_out = "--calibration", brain.listing("calibration")
    if not (run / "model.onnx").exists():
        flags = *RECIPES[name], *["--resume"] * run.exists()
        oodgate("train", brain.listing("train"), *held_out, *flags, "--out", run)
    if not bundle.exists():
        sets = "--train", run / "train.csv", *held_out
        oodgate("calibrate", run / "model.onnx", *sets, "--out", bundle)
    return bundle


def main(data: Path, work: Path | None = None) -> None:
    """--work keeps the models, the bundles and the report."""
    with TemporaryDirectory() as scratch:
        brain = Corpus(data, work or Path(scratch), "brain")
        sets = {"internal": "test", "external": "shift_web", "train": "train"}
        flags = [f"--{role}={brain.listing(name)}" for role, name in sets.items()]
        out = brain.work / "report"
        oodgate("compare", *(guarded(brain, name) for name in RECIPES), *flags, "--out", out)
        results = Results.model_validate_json((out / "comparison.json").read_bytes())
    print_table(*ranking_table(results))


if __name__ == "__main__":
    typer.run(main)
