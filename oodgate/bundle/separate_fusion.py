"""Running `fusion` as a small graph of its own, after a model that is in bf16.

Inside the model's graph, OpenVINO would round the detector's distances to bf16 too. In NumPy, they
would take several times as long.
"""

from collections.abc import Mapping

import numpy as np
from pydantic import ConfigDict

from detectors import LOGITS, Activations, FittedDetector, Need, Scores, State
from oodgate.runtime import Device
from oodgate.runtime.analysis.taps import Tap
from oodgate.runtime.execution.session import Session
from oodgate.runtime.rewriting.editor import Editor
from oodgate.runtime.rewriting.fusion_graph import CompiledFusion, add_fusion
from oodgate.runtime.rewriting.pooling import output_name


class SeparateFusion(CompiledFusion):
    """Stands in for a fusion whose scores `session` computes, from the pooled taps `reads`."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    reads: tuple[Need, ...]
    session: Session

    @property
    def needs(self) -> tuple[Need, ...]:  # type: ignore[override]
        return self.reads

    def score(self, activations: Activations, state: State) -> Scores:
        inputs = {output_name(need): activations.arrays[need] for need in self.reads}
        outputs = self.session.run(inputs)
        results = Activations({need: outputs[output_name(need)] for need in super().needs})
        return super().score(results, state)


def compile_separately(
    name: str, fitted: FittedDetector, taps: Mapping[str, Tap]
) -> FittedDetector:
    """Compile a fitted fusion into its own float32 graph, and return a detector that runs it."""
    reads = tuple(sorted({LOGITS, *fitted.detector.needs}))
    sample = {output_name(need): np.zeros((1, taps[need.tap].channels), "f4") for need in reads}
    # The widths are left open, since a model's single logit arrives here as two.
    graph = Editor.with_float_inputs(dict.fromkeys(sample, (None,)), "fusion")
    compiled = add_fusion(graph, name, fitted)
    for need in compiled.detector.needs:
        graph.add_output(output_name(need), None)
    session = Session(graph.to_model().SerializeToString(), sample, Device.CPU, threads=1)
    stand_in = SeparateFusion(**dict(compiled.detector), reads=reads, session=session)
    return FittedDetector(stand_in, compiled.state)
