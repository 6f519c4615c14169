"""The files of a run."""

from dataclasses import dataclass
from pathlib import Path

from classifiers.finetuning.splits import Splits
from oodgate.errors import OptionError


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.onnx"

    @property
    def checkpoint(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def progress(self) -> Path:
        """There from before the first list is written until the model is."""
        return self.path / "progress.safetensors"

    @property
    def lists(self) -> dict[str, Path]:
        return {name: self.path / f"{name}.csv" for name in Splits._fields}

    def abandon(self) -> None:
        """Remove an unfinished run's files, so that the folder is free for another."""
        for file in (*self.lists.values(), self.progress):
            file.unlink(missing_ok=True)

    def check_free(self, resume: bool) -> None:
        """Only the files of an unfinished run may be written over, and only to resume it."""
        if self.path.exists() and not self.path.is_dir():
            raise OptionError(f"--out must be a folder, and {self.path} is a file")
        if self.progress.exists():
            if not resume:
                raise OptionError(
                    f"{self.path} holds an unfinished run: go on with --resume, "
                    "or choose another --out"
                )
            return
        files = self.model, self.checkpoint, *self.lists.values()
        if taken := next((file for file in files if file.exists()), None):
            raise OptionError(
                f"{taken} exists{', and there is no unfinished run to resume' * resume}: "
                "choose another --out, or remove the earlier files"
            )
