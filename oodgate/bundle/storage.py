"""A bundle on disk: hashed, versioned, and replaced in one piece or not at all."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from detectors import Array, Detector, FittedDetector, Scores, UnsupportedError, find_detector
from oodgate.bundle.bundle import Bundle, CalibrationScores
from oodgate.bundle.manifest import FORMAT_VERSION, Manifest
from oodgate.errors import BundleError, explain

_MANIFEST = "manifest.json"
_CALIBRATION = "calibration.safetensors"
_PROBES = "probes.safetensors"
_FINGERPRINTS = "fingerprints.safetensors"


def save_bundle(bundle: Bundle, folder: Path) -> str:
    """Write the bundle, and return its id."""
    files = {f"{name}.onnx": graph for name, graph in bundle.graphs.items()}
    for name, fitted in bundle.detectors.items():
        files[_state_file(name)] = _pack(fitted.state)
    files[_CALIBRATION] = _pack(_flatten(bundle.calibration))
    files[_PROBES] = _pack(bundle.probes)
    files[_FINGERPRINTS] = _pack(bundle.fingerprints)
    document = {
        "format_version": FORMAT_VERSION,
        **bundle.manifest.model_dump(mode="json"),
        "files": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
    }
    checksum = _checksum(document)
    files[_MANIFEST] = json.dumps(document | {"checksum": checksum}, indent=2).encode()
    check_destination(folder)
    try:
        _replace_folder(folder.resolve(), files)
    except OSError as error:
        raise BundleError(f"cannot write the bundle {folder}: {error.strerror}") from error
    return checksum[:8]


def load_bundle(folder: Path) -> tuple[Bundle, str]:
    """Read and verify a bundle. Its id, which comes second, changes with any of its contents."""
    document = _read_manifest(folder)
    version = document.get("format_version")
    if version != FORMAT_VERSION:
        raise BundleError(
            f"{folder} has format version {version!r}, and this oodgate reads version "
            f"{FORMAT_VERSION}: upgrade oodgate"
        )
    checksum = document.pop("checksum", None)
    if checksum != _checksum(document):
        raise BundleError(f"{folder / _MANIFEST} was changed after calibration; calibrate again")
    del document["format_version"]
    hashes = document.pop("files")

    def read(name: str) -> bytes:
        data = _read(folder, name)
        if hashlib.sha256(data).hexdigest() != hashes.get(name):
            raise BundleError(f"{folder / name} is not the file that was calibrated (wrong hash)")
        return data

    try:
        manifest = Manifest.model_validate(document)
        detectors = {
            name: FittedDetector(
                _method(folder, name, manifest).model_validate(entry.settings),
                _unpack(read(_state_file(name))),
            )
            for name, entry in manifest.detectors.items()
        }
    except ValidationError as error:
        raise BundleError(f"{folder} needs a later oodgate: {explain(error)}") from error
    graphs = {name: read(f"{name}.onnx") for name in manifest.graphs}
    calibration = _unflatten(_unpack(read(_CALIBRATION)), list(detectors))
    probes, fingerprints = _unpack(read(_PROBES)), _unpack(read(_FINGERPRINTS))
    return Bundle(manifest, graphs, detectors, calibration, probes, fingerprints), checksum[:8]


def check_destination(folder: Path) -> None:
    """Refuse to replace anything but an empty folder or a bundle with nothing else in it."""
    if not folder.exists():
        parent = next(path for path in folder.absolute().parents if path.exists())
    elif not folder.is_dir():
        raise BundleError(f"{folder} is a file; a bundle is a folder")
    else:
        parent = folder.resolve().parent
        listed = _read_manifest(folder).get("files") if (folder / _MANIFEST).exists() else None
        own = {_MANIFEST, *listed} if isinstance(listed, dict) else set()
        if others := sorted({path.name for path in folder.iterdir()} - own - {".DS_Store"}):
            raise BundleError(
                f"{folder} holds files that are no part of a bundle, such as {others[0]!r}; "
                "choose another folder"
            )
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise BundleError(f"cannot write the bundle {folder}: {parent} is not a writable folder")


def _method(folder: Path, name: str, manifest: Manifest) -> type[Detector]:
    try:
        return find_detector(name, volumes=manifest.preprocessing.kind == "volume")
    except UnsupportedError as error:
        raise BundleError(f"{folder} uses the detector {name!r}, but {error}") from error


def _replace_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    new, old = (folder.with_name(f".{folder.name}.{uuid.uuid4().hex[:8]}") for _ in range(2))
    try:
        new.mkdir(parents=True)
        for name, data in files.items():
            with (new / name).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / name).read_bytes()
    except OSError as error:
        raise BundleError(
            f"{folder} is not a whole bundle, as `oodgate calibrate` writes it: "
            f"cannot read {name} ({error.strerror})"
        ) from error


def _read_manifest(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(_read(folder, _MANIFEST)))
    except (ValueError, TypeError, RecursionError) as error:
        raise BundleError(f"{folder / _MANIFEST} is not a JSON object: {error}") from error


def _checksum(document: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()


def _state_file(detector: str) -> str:
    return f"detector-{detector}.safetensors"


def _pack(arrays: Mapping[str, Array]) -> bytes:
    return safetensors.numpy.save({key: np.ascontiguousarray(a) for key, a in arrays.items()})


_unpack = safetensors.numpy.load


def _flatten(calibration: CalibrationScores) -> dict[str, Array]:
    arrays = {name: getattr(calibration, name) for name in ("predicted", "patients", "reference")}
    for detector, scores in calibration.scores.items():
        arrays[f"score/{detector}"] = scores.values
        arrays |= {f"witness/{detector}/{name}": a for name, a in scores.witnesses.items()}
    return arrays


def _unflatten(arrays: Mapping[str, Array], detectors: list[str]) -> CalibrationScores:
    scores = {}
    for detector in detectors:
        prefix = f"witness/{detector}/"
        names = sorted(key.removeprefix(prefix) for key in arrays if key.startswith(prefix))
        witnesses = {name: arrays[prefix + name] for name in names}
        scores[detector] = Scores(arrays[f"score/{detector}"], witnesses)
    return CalibrationScores(scores, arrays["predicted"], arrays["patients"], arrays["reference"])
