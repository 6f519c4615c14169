"""A folder of images, at any depth. The first level of subfolders gives the labels."""

from collections.abc import Iterator
from pathlib import Path

from oodgate.data.sample import Sample

# DICOM files often have no extension, so files are left out by what they are known not to be.
_CLUTTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "dicomdir", "readme", "license"}
_SIDECARS = {".csv", ".tsv", ".txt", ".md", ".json", ".xml", ".yaml", ".yml", ".xlsx", ".log"}


def read_folder(root: Path) -> list[Sample]:
    return [
        Sample(path, label=path.relative_to(root).parts[0] if path.parent != root else None)
        for path in _files(root, frozenset())
    ]


def _files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:  # a link back to a folder that is being read
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name.lower() in _CLUTTER:
            continue
        if path.is_dir():
            yield from _files(path, above | {real})
        elif path.suffix.lower() not in _SIDECARS:
            yield path
