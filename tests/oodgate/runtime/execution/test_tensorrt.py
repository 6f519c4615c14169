"""TensorRT cannot run without a GPU, so these tests check what ONNX Runtime is told."""

import numpy as np
import onnx
import pytest

from oodgate.bundle import load_bundle
from oodgate.bundle.manifest import MODEL
from oodgate.errors import SetupError
from oodgate.runtime import Precision
from oodgate.runtime.execution import tensorrt
from oodgate.runtime.rewriting.inputs import PIXELS, tapped_inputs
from tests.support.idle_gpu import gpu_wheel


@pytest.fixture(autouse=True)
def cache_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path


def test_one_profile_covers_each_batch_size_through_either_input():
    profile = tensorrt.shape_profile(tapped_inputs(np.zeros((1, 3, 24, 32), "f4")), 16)
    assert profile == {
        "trt_profile_min_shapes": "oodgate.pixels:0x24x32x3,oodgate.input:0x3x24x32",
        "trt_profile_opt_shapes": "oodgate.pixels:1x24x32x3,oodgate.input:1x3x24x32",
        "trt_profile_max_shapes": "oodgate.pixels:16x24x32x3,oodgate.input:16x3x24x32",
    }
    volume = tensorrt.shape_profile(tapped_inputs(np.zeros((1, 1, 4, 5, 6), "f4")), 1)
    assert set(volume.values()) == {"oodgate.input:1x1x4x5x6"}


def test_the_bytes_of_a_picture_go_straight_into_a_cast(bundle):
    """TensorRT has no other layer for uint8, not even a transpose."""
    nodes = onnx.load_from_string(load_bundle(bundle)[0].graphs[MODEL]).graph.node
    assert [node.op_type for node in nodes if PIXELS in node.input] == ["Cast"]


def test_other_weights_or_another_precision_never_share_an_engine():
    cases = (b"a", Precision.FP32), (b"a", Precision.TF32), (b"b", Precision.FP32)
    folders = [tensorrt.engine_cache(*case)["trt_engine_cache_path"] for case in cases * 2]
    assert len(set(folders)) == len(cases)


def test_a_cache_that_cannot_be_written_is_named(cache_home):
    (cache_home / "oodgate").write_text("not a folder")
    with pytest.raises(SetupError, match="set XDG_CACHE_HOME"):
        tensorrt.engine_cache(b"a", Precision.FP32)


def test_the_gpu_wheel_knows_each_option_and_needs_the_version_that_we_name():
    provider = (gpu_wheel() / "onnxruntime/capi/libonnxruntime_providers_tensorrt.so").read_bytes()
    options = tensorrt.engine_cache(b"a", Precision.FP32) | tensorrt.shape_profile({}, 1)
    for text in (*options, f"libnvinfer.so.{tensorrt.VERSION}"):
        assert f"{text}\0".encode() in provider
