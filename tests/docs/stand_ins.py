"""Tiny synthetic files under the names that the manual uses. Each function stocks one folder."""

import shutil

import numpy as np
import onnx

from oodgate.runtime import ModelCard
from tests.support import volumes
from tests.support.dicoms import series, zipped
from tests.support.graphs import tiny_classifier
from tests.support.pictures import CLASSES, encode, normal, strange, write_class_folders


def pictures(folder, bundle):
    """A classifier, its bundle, and its data."""
    onnx_model = onnx.load(tiny_classifier(folder / "model.onnx"))
    ModelCard(classes=CLASSES).write(onnx_model)
    onnx.save(onnx_model, folder / "model.onnx")
    for name in ("bundle", "resnet/bundle", "dinov2/bundle"):
        shutil.copytree(bundle, folder / name)
    sets = {
        normal: {"train": 45, "validation": 30, "calibration": 60, "test": 30, "images": 30},
        _other_site: {"new-site": 30, "reviewed": 120, "other-lab": 12, "other-site": 12},
        strange: {"unknown-cells": 12, "new-images": 3},
    }
    start = 10_000
    for make, counts in sets.items():
        for name, count in counts.items():
            files = write_class_folders(folder / name, range(start, start + count), make)
            rows = (f"{path},{path.parent.name}\n" for path in sorted(files.rglob("*.png")))
            (folder / f"{name}.csv").write_text("path,label\n" + "".join(rows))
            start += count
    for name, kind in (("cell.jpg", "JPEG"), ("cell.png", "PNG")):
        (folder / name).write_bytes(encode(normal(0), kind))
    _medmnist(folder / "bloodmnist_64.npz", classes=8, seed=0)
    _medmnist(folder / "bloodmnist.npz", classes=4, seed=1)
    _medmnist(folder / "pathmnist.npz", classes=4, seed=2)


def checkpoints(folder):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    resnet = timm.create_model("test_resnet", num_classes=len(CLASSES))
    save_file(resnet.state_dict(), folder / "weights.safetensors")
    layers = {"0": torch.nn.Conv3d(1, 8, 4), "4": torch.nn.Linear(8, 2)}  # of `make_model`
    torch.save(torch.nn.ModuleDict(layers).state_dict(), folder / "best.pt")


def scans(folder):
    """A 3D classifier, its scans, and the MOOD challenge's layout."""
    volumes.tiny_volume_classifier(folder / "model.onnx")
    for name, seeds in (("train", range(10)), ("calibration", range(10, 20))):
        volumes.write_scans(folder / name, seeds)
        rows = (f"{name}/{seed}.nii.gz\n" for seed in seeds)
        (folder / f"{name}.csv").write_text("path\n" + "".join(rows))
    (folder / "series.zip").write_bytes(zipped(series(volumes.scan(20))))
    volumes.write_scans(folder / "toy", [21], volumes.spotted)
    spot = volumes.spotted(21) != volumes.scan(21)
    volumes.write_scans(folder / "toy_label/pixel", [21], lambda _: spot.astype(np.uint8))


def _other_site(seed):
    return np.sort(normal(seed), axis=0)


def _medmnist(path, classes, seed):
    rng, arrays = np.random.default_rng(seed), {}
    colours = rng.integers(40, 215, (classes, 1, 1, 3))
    for split, each in (("train", 18), ("val", 8), ("test", 4)):
        labels = np.arange(each * classes, dtype=np.uint8) % classes
        images = colours[labels] + rng.integers(-40, 40, (len(labels), 28, 28, 3))
        arrays |= {f"{split}_images": images.astype(np.uint8), f"{split}_labels": labels[:, None]}
    np.savez(path, **arrays)
