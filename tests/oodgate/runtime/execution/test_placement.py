"""Where the GPU wheel's CUDA provider puts our graphs' nodes, and what follows a wrong answer."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.version_converter import convert_version

from calibration.fitting.spotter_training import add_spotter
from oodgate.bundle import load_bundle
from oodgate.bundle.compiled import compile_detectors
from oodgate.bundle.manifest import MODEL
from oodgate.bundle.standalone import build_standalone_model
from oodgate.runtime import Model
from oodgate.runtime.rewriting.reduced_precision import to_fp16
from tests.release.stored import FORMATS
from tests.support.graphs import SIZE, Builder, tiny_classifier
from tests.support.idle_gpu import idle_gpu_environment
from tests.support.networks import FUSION, random_spotter

PRINT_HEAVY_NODES = """
import json, pathlib, sys
from oodgate.runtime.execution import placement, session

placement._SHAPE_ARITHMETIC.clear()  # our own graphs leave no node at all to the CPU
session.Session.run = lambda *_: None
nodes = {}
for file in sorted(pathlib.Path(sys.argv[1]).iterdir(), key=lambda file: "as it is" in file.name):
    if "as it is" in file.name:
        session.lower_opset_for_gpu = lambda graph: graph
    nodes[file.name] = session.Session(file.read_bytes(), {}, session.Device.CUDA).heavy_cpu_nodes
print(json.dumps(nodes))
"""


@pytest.fixture(scope="module")
def python_on_gpu(tmp_path_factory):
    environment = idle_gpu_environment(tmp_path_factory.mktemp("nvidia"))
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=120
    )


def our_graphs(bundle, folder):
    """Yield a name and a serialised graph for each kind of graph that oodgate writes."""
    for stored in FORMATS.glob("bundle-*/*/bundle"):
        for name, graph in compile_detectors(load_bundle(stored)[0]).graphs.items():
            yield f"{stored.parts[-3]} {stored.parts[-2]} {name}", graph
    contents, bundle_id = load_bundle(bundle)
    standalone = build_standalone_model(contents, bundle_id, takes_pixels=True)
    yield "standalone", standalone.SerializeToString()
    served = onnx.load_from_string(compile_detectors(contents).graphs[MODEL])
    for opset in range(18, 27):
        yield f"opset {opset}", convert_version(served, opset).SerializeToString()
    yield "opset 22 as it is", convert_version(served, 22).SerializeToString()
    half = to_fp16(Model.load(tiny_classifier(folder / "tiny.onnx", opset=11)))
    yield "fp16", add_spotter(half, random_spotter()).to_tapped(FUSION.needs).graph


def test_cuda_has_a_kernel_for_each_node_of_our_graphs(python_on_gpu, bundle, tmp_path):
    (graphs := tmp_path / "graphs").mkdir()
    for name, graph in our_graphs(bundle, tmp_path):
        (graphs / name).write_bytes(graph)
    result = python_on_gpu("-c", PRINT_HEAVY_NODES, graphs)
    assert result.returncode == 0, result.stderr
    nodes = json.loads(result.stdout.splitlines()[-1])
    assert {node.split()[0] for node in nodes.pop("opset 22 as it is")} == {"MaxPool"}
    assert len(nodes) > 20
    assert {name: heavy for name, heavy in nodes.items() if heavy} == {}


def test_a_node_on_the_cpu_is_named_and_a_wrong_gpu_is_not_used(
    python_on_gpu, run, unlabelled, tmp_path
):
    net = Builder()
    weights = [net.rng.normal(0, 0.1, s).astype("f4") for s in ((3 * np.prod(SIZE), 8), (8, 3))]
    hidden = net.add("MatMul", net.add("Flatten", "image"), weights[0])
    logits = net.add("MatMul", net.add("Celu", hidden, name="rare"), weights[1])
    onnx.save(net.model(["images", 3, *SIZE], logits), model := tmp_path / "model.onnx")
    run("calibrate", model, *unlabelled, "--detector=energy", "--out", tmp_path / "bundle")
    score = "-m", "cli", "score", tmp_path / "bundle", unlabelled[1], "--out", tmp_path / "out.csv"

    named = python_on_gpu(*score, "--device=cuda")
    assert named.returncode != 0
    assert "CUDA has no kernel for 1 node(s)" in named.stderr
    assert "Celu rare" in named.stderr
    assert "on its probe images moved" in named.stderr

    automatic = python_on_gpu(*score)
    assert automatic.returncode == 0
    assert "on cpu" in automatic.stdout
    assert "Running on the CPU, which is far slower, since the probes failed" in automatic.stderr

    recalibrate = "-m", "cli", "recalibrate", tmp_path / "bundle", *unlabelled[2:]
    again = python_on_gpu(*recalibrate, "--out", tmp_path / "again")
    assert again.returncode == 0, again.stderr
    assert load_bundle(tmp_path / "again")[0].manifest.calibrated_on == "cpu"
