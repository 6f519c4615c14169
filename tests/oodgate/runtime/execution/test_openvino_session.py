"""OpenVINO as a device, and bf16 as a precision."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cli.output import calibration as calibration_output
from oodgate import Guard
from oodgate.errors import SetupError
from oodgate.runtime import Precision
from oodgate.runtime.execution import openvino_session
from tests.support.graphs import tiny_classifier
from tests.support.pictures import encode, normal, normal_files, strange_files

needs_bf16 = pytest.mark.skipif(not openvino_session.cpu_has_bf16(), reason="needs a CPU with bf16")
FILES = [*normal_files(30), *strange_files(5), encode(normal(0)[..., 0].astype("u2") * 257)]


def scores(verdicts):
    return [verdict.ood.score for verdict in verdicts]


def test_an_fp32_bundle_keeps_its_scores_in_batches_and_across_threads(bundle, guard):
    in_openvino = Guard.load(bundle, device="openvino")
    expected = pytest.approx(scores(guard.predict_many(FILES)), rel=1e-3, abs=1e-3)
    assert in_openvino.device == "openvino"
    assert scores(in_openvino.predict_many(FILES)) == expected
    with ThreadPoolExecutor(8) as pool:
        assert scores(pool.map(in_openvino.predict, FILES)) == expected


@needs_bf16
def test_a_bf16_bundle_is_calibrated_and_served_on_the_same_rounded_model(
    run, model, guard, train_folder, calibration_folder, tmp_path
):
    data, out = ("--train", train_folder, "--calibration", calibration_folder), tmp_path / "bundle"
    printed = run(
        "calibrate", model, *data, "--precision=bf16", "--also=vim,rankfeat", "--out", out
    )
    assert "calibrated on openvino" in printed
    assert "bf16, which predicts the same as fp32 on" in printed
    assert "This CPU has bf16" not in printed

    rounded = Guard.load(out)
    assert rounded.device == "openvino"
    assert "openvino" in rounded.manifest.versions
    served = scores(map(rounded.predict, sorted(calibration_folder.rglob("*.png"))))
    assert sorted(served) == pytest.approx(sorted(rounded.threshold.reference), abs=1e-3)
    assert all(verdict.ood.flagged for verdict in rounded.predict_many(strange_files(5)))
    confidences = [
        [verdict.prediction.confidence for verdict in each.predict_many(FILES)]
        for each in (guard, rounded)
    ]
    assert 1e-5 < np.abs(np.subtract(*confidences)).max() < 0.05

    with pytest.raises(SetupError, match="bf16 runs only on openvino"):
        Guard.load(out, device="cpu")
    run("recalibrate", out, "--calibration", calibration_folder, "--out", tmp_path / "again")
    assert Guard.load(tmp_path / "again").manifest.precision == "bf16"
    assert "cannot be compiled" in run("compile", out, "--out", tmp_path / "a.onnx", code=2)


@needs_bf16
def test_a_model_with_one_logit_runs_in_bf16(run, unlabelled, tmp_path):
    model, out = tiny_classifier(tmp_path / "model.onnx", outputs=1), tmp_path / "bundle"
    run("calibrate", model, *unlabelled, "--precision=bf16", "--out", out)
    rounded = Guard.load(out)
    served = scores(rounded.predict_many(sorted(unlabelled[3].glob("*.png"))))
    assert sorted(served) == pytest.approx(sorted(rounded.threshold.reference), abs=1e-3)


def test_an_int8_bundle_from_openvino_goes_back_to_it(run, model, unlabelled, tmp_path):
    calibration_folder, out = unlabelled[3], tmp_path / "bundle"
    run("calibrate", model, *unlabelled, "--precision=int8", "--device=openvino", "--out", out)
    quantised = Guard.load(out)
    assert quantised.device == "openvino"
    served = scores(quantised.predict_many(sorted(calibration_folder.rglob("*.png"))))
    assert sorted(served) == pytest.approx(sorted(quantised.threshold.reference), abs=1e-3)
    run("recalibrate", out, "--calibration", calibration_folder, "--out", tmp_path / "again")
    assert Guard.load(tmp_path / "again").manifest.calibrated_on == "openvino"


def test_bf16_is_refused_on_a_cpu_or_a_device_that_lacks_it(
    run, model, unlabelled, tmp_path, monkeypatch
):
    flags = model, *unlabelled, "--precision=bf16", "--out", tmp_path / "bundle"
    assert "runs only on openvino" in run("calibrate", *flags, "--device=cpu", code=1)
    monkeypatch.setattr(openvino_session, "cpu_has_bf16", lambda: False)
    with pytest.raises(SetupError, match="needs a CPU with AMX or AVX-512 BF16"):
        openvino_session.OpenVinoSession(model.read_bytes(), 1, Precision.BF16)


@pytest.mark.parametrize("has_bf16", [False, True])
def test_calibrate_says_when_the_machine_would_gain(
    run, model, unlabelled, tmp_path, monkeypatch, has_bf16
):
    monkeypatch.setattr(calibration_output, "cpu_has_bf16", lambda: has_bf16)
    printed = run("calibrate", model, *unlabelled, "--detector=msp", "--out", tmp_path / "bundle")
    assert ("--precision bf16" in printed) == has_bf16


@pytest.mark.parametrize("importer", ["oodgate", "a plain import"])
def test_the_telemetry_package_is_never_imported(bundle, tmp_path, importer):
    """The package here is a decoy that ends the process. A plain import shows that it would."""
    (tmp_path / "openvino_telemetry.py").write_text("import os; os._exit(42)")
    program = {
        "oodgate": f"import oodgate; oodgate.Guard.load({str(bundle)!r}, device='openvino')",
        "a plain import": "import openvino",
    }[importer]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    status = subprocess.run([sys.executable, "-c", program], env=environment).returncode
    assert status == (0 if importer == "oodgate" else 42)
