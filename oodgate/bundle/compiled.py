"""Compiling `fusion` into the model's graph, so that a forward pass returns only a few numbers."""

from dataclasses import replace

import onnx

from detectors import LOGITS
from oodgate.bundle.bundle import Bundle, reporting_damage
from oodgate.bundle.manifest import MODEL
from oodgate.bundle.separate_fusion import compile_separately
from oodgate.runtime import Precision
from oodgate.runtime.rewriting.editor import Editor
from oodgate.runtime.rewriting.fusion_graph import add_fusion, why_not_compilable
from oodgate.runtime.rewriting.pooling import output_name


@reporting_damage()
def compile_detectors(bundle: Bundle) -> Bundle:
    """Return the same bundle in the form that judges fastest, which must not be saved.

    Each detector that has a graph form moves into the model's graph, or in bf16 into a graph of
    its own. The others stay in NumPy.
    """
    compilable = {
        name: fitted
        for name, fitted in bundle.detectors.items()
        if why_not_compilable(fitted.detector) is None
    }
    model = bundle.manifest.model
    if model is None or not compilable:
        return bundle
    if model.precision is Precision.BF16:
        stand_ins = {
            name: compile_separately(name, each, model.taps) for name, each in compilable.items()
        }
        return replace(bundle, detectors=bundle.detectors | stand_ins)
    graph = Editor(onnx.load_from_string(bundle.graphs[MODEL]), "fusion")
    stand_ins = {name: add_fusion(graph, name, fitted) for name, fitted in compilable.items()}
    bundle = replace(bundle, detectors=bundle.detectors | stand_ins)
    del graph.graph.output[:]
    needs = (need for reader in bundle.readers for need in reader.all_needs)
    for need in sorted({LOGITS, *needs}):
        graph.add_output(output_name(need), None)
    graphs = bundle.graphs | {MODEL: graph.to_model().SerializeToString()}
    return replace(bundle, graphs=graphs)
