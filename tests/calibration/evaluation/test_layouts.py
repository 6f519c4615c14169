"""Small copies of the layouts of OpenMIBOOD and MedMNIST."""

import json

import numpy as np
import onnx
import pytest

from oodgate import DataError, Guard
from oodgate.data import Dataset, Sample
from tests.support.graphs import tiny_classifier
from tests.support.pictures import encode, normal, strange
from tests.support.volumes import noisy, scan, tiny_volume_classifier, write_scans

OOD_LISTS = {
    "midog": {"1b": "shift", "1c": "shift", "2": "near", "6a": "near", "ccagt": "far"},
    "phakir": {"heavy_smoke_csid": "shift", "cholec_near": "near", "kvasir_far": "far"},
}
ABSENT_LISTS = {
    "midog": "3 4 5 6b 7 fnac2019",
    "phakir": "medium_smoke_csid endovis2015_near endovis2018_near cataracts_far",
}


def write_list(data, benchmark, name, seeds, make=None):
    files = {f"{name}/{seed // 3}/{seed}.tiff": seed for seed in seeds}
    listing = data / "benchmark_imglist" / benchmark / f"{name}.txt"
    listing.parent.mkdir(parents=True, exist_ok=True)
    listing.write_text("".join(f"{file} {seed % 3}\n" for file, seed in files.items()))
    for file, seed in files.items() if make else ():
        (data / benchmark / file).parent.mkdir(parents=True, exist_ok=True)
        (data / benchmark / file).write_bytes(encode(make(seed)))
    return listing


@pytest.mark.parametrize("benchmark", OOD_LISTS)
def test_a_benchmark_runs_from_its_own_lists_by_one_command(run, benchmark, tmp_path):
    model = onnx.load(tiny_classifier(tmp_path / "model.onnx"))
    for dim in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dim.dim_param = "any"
    onnx.save(model, tmp_path / "model.onnx")
    for start, split in enumerate(("train", "valid", "test")):
        write_list(
            tmp_path, benchmark, f"{split}_{benchmark}", range(30 * start, 30 * start + 15), normal
        )
    write_list(tmp_path, benchmark, f"valid_{benchmark}_near", range(100, 104), strange)
    for suffix in (*OOD_LISTS[benchmark], *ABSENT_LISTS[benchmark].split()):
        make = strange if suffix in OOD_LISTS[benchmark] else None
        write_list(tmp_path, benchmark, f"test_{benchmark}_{suffix}", range(4), make)

    out = tmp_path / "out"
    printed = run(
        "openmibood",
        benchmark,
        tmp_path,
        tmp_path / "model.onnx",
        "--also=knn,mdsens",
        "--out",
        out,
    )
    results = json.loads((out / "metrics.json").read_text())
    roles = {
        name.removeprefix(f"test_{benchmark}_"): s["role"] for name, s in results["sets"].items()
    }
    assert roles == {f"test_{benchmark}": "id", **OOD_LISTS[benchmark]}
    assert results["sets"][f"test_{benchmark}"]["patients"] == 5
    assert results["means"]["mdsens"]["near"]["auroc"] == 1
    assert "whose images are absent" in printed


def test_oasis3_runs_on_volumes_of_128(run, tmp_path):
    lists = {"train": range(5), "valid": range(5, 7), "test": range(7, 9)}
    lists = {f"{split}_oasis3": (seeds, scan) for split, seeds in lists.items()}
    odd = "valid_oasis3_near", "test_oasis3_ct_near"
    absent = "scanner_csid t2w_csid atlas_near brats_near heart_far chaos_inPhase_far"
    for name in (*lists, *odd, *(f"test_oasis3_{suffix}" for suffix in absent.split())):
        seeds, make = lists.get(name, ([9], noisy if name in odd else None))
        lines = "".join(f"{name}/{seed}/{seed}.nii.gz {seed % 2}\n" for seed in seeds)
        write_list(tmp_path, "oasis3", name, []).write_text(lines)
        for seed in seeds if make else ():
            write_scans(tmp_path / "oasis" / name / str(seed), [seed], make)
    model = tiny_volume_classifier(tmp_path / "model.onnx", (128,) * 3, stride=8)
    printed = run("openmibood", "oasis3", tmp_path, model, "--also=knn", "--out", tmp_path / "out")
    assert "foreground to 128x128x128, intensity zscore" in printed
    results = json.loads((tmp_path / "out/metrics.json").read_text())
    assert results["means"]["fusion"]["near"]["auroc"] == 1


def test_the_lists_of_oasis3_point_into_oasis_and_minus_one_is_no_label(tmp_path):
    listing = write_list(tmp_path, "oasis3", "test_oasis3", [])
    listing.write_bytes(b"OASIS3/OAS1/t1.nii.gz 1\r\n\r\nOASIS3/OAS2/t1.nii.gz -1\r\n")
    assert Dataset.open(listing).samples == [
        Sample(tmp_path / "oasis/OASIS3/OAS1/t1.nii.gz", "1", "OASIS3/OAS1"),
        Sample(tmp_path / "oasis/OASIS3/OAS2/t1.nii.gz", None, "OASIS3/OAS2"),
    ]


def test_medmnist_with_a_held_out_class(run, model, tmp_path):
    arrays = {}
    for start, split in enumerate(("train", "val", "test")):
        seeds = range(120 * start, 120 * start + 120)
        arrays[f"{split}_images"] = [(strange if s % 4 == 0 else normal)(s) for s in seeds]
        arrays[f"{split}_labels"] = [[3 if s % 4 == 0 else s % 3] for s in seeds]
    np.savez_compressed(file := tmp_path / "toymnist_28.npz", **arrays)
    bundle, held_out = tmp_path / "bundle", "--hold-out=3"
    run(
        "calibrate",
        model,
        "--train",
        file,
        "--calibration",
        f"{file}:val",
        held_out,
        "--out",
        bundle,
    )
    assert (Guard.load(bundle).manifest.training_images, Guard.load(bundle).manifest.accuracy) == (
        90,
        1,
    )
    run("evaluate", bundle, "--id", file, held_out, "--out", tmp_path)
    results = json.loads((tmp_path / "metrics.json").read_text())
    assert [s["images"] for s in results["sets"].values()] == [90, 30]
    assert (results["detectors"]["fusion"]["held_out"]["auroc"], results["warnings"]) == (1, [])


def test_a_malformed_or_pickled_medmnist_file_is_refused(tmp_path):
    volumes, objects = np.zeros((2, 9), np.uint8), np.array([{}, {}])
    np.savez(tmp_path / "a.npz", val_images=volumes, val_labels=[0, 1], test_images=objects)
    for split, cause in (
        ("val", "must hold"),
        ("test", "as a MedMNIST file"),
        ("dev", "name one of"),
    ):
        with pytest.raises(DataError, match=cause):
            Dataset.open(tmp_path / f"a.npz:{split}")
