"""The benchmarks' data folder, and a default bundle for each of its classifiers.

blood/, brain/   resnet18.safetensors and train, calibration, test, near_*, shift_*, spot_* lists
other/           far_* lists, for both
hippocampus/     train, calibration, test, near_* and shift_* lists of volumes
"""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NAMES = ("blood", "brain")


@dataclass(frozen=True)
class Corpus:
    data: Path
    work: Path
    name: str

    def listing(self, name: str) -> Path:
        return self.data / self.name / f"{name}.csv"

    def near_and_shift(self) -> list[Path]:
        folder = self.data / self.name
        return sorted([*folder.glob("near_*.csv"), *folder.glob("shift_*.csv")])

    def far(self) -> list[Path]:
        return sorted(self.data.glob("other/far_*.csv"))

    def spots(self) -> list[Path]:
        return [self.listing("spot_disc"), self.listing("spot_text")]

    def calibrate(self, *flags: str | Path, gradient: bool = False) -> Path:
        """Export and calibrate as a user would."""
        model, bundle = self.work / f"{self.name}.onnx", self.work / self.name
        weights = self.data / self.name / "resnet18.safetensors"
        shape = ["--arch=resnet18", "--size=128,128", *["--gradient"] * gradient]
        oodgate("export", weights, *shape, "--out", model)
        sets = "--train", self.listing("train"), "--calibration", self.listing("calibration")
        oodgate("calibrate", model, *sets, *flags, "--out", bundle)
        return bundle


def oodgate(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "cli", *arguments], check=True, stdout=sys.stderr)
