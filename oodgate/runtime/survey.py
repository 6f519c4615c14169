"""What only running a model can tell: its tensors' shapes, and how it treats a batch."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import onnx

from detectors import Array
from oodgate.errors import ModelError
from oodgate.imaging import Preprocessing
from oodgate.imaging.probes import probe_tensors
from oodgate.runtime.network import Batching
from oodgate.runtime.session import Device, Session
from oodgate.runtime.signature import Signature


@dataclass(frozen=True)
class Survey:
    values: dict[str, Array]  # of the tensors asked for, on synthetic images
    images: int  # how many of those were in the batch
    batching: Batching


def survey(
    model: onnx.ModelProto,
    signature: Signature,
    preprocessing: Preprocessing,
    tensors: Iterable[str],
    logits: str,
) -> Survey:
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in {*tensors, logits})
    probes = probe_tensors(preprocessing)

    def feed(rows: list[int], images: int) -> dict[str, Array]:
        return {signature.name: signature.arrange(probes[np.resize(rows, images)])}

    fixed = signature.batch
    session = Session(exposed.SerializeToString(), feed([0], fixed or 1), Device.CPU)
    if fixed is None and not _scales_with_batch(session, feed([0], 1), feed([0], 2), logits):
        fixed = 1
    images = fixed or 2

    def answers(*rows: int) -> Array:
        return np.reshape(session.run(feed(list(rows), images))[logits], (images, -1))

    first, second = answers(0), answers(1)
    if not _same(first, answers(0)):
        raise ModelError("the model answers differently each time; export it in evaluation mode")
    mixed = answers(0, 1)[:2]
    alone = images > 1 and not _same(mixed, np.stack([first[0], second[1]]))
    return Survey(session.run(feed([0, 1], images)), images, Batching(fixed=fixed, alone=alone))


def _scales_with_batch(
    session: Session, one: dict[str, Array], two: dict[str, Array], logits: str
) -> bool:
    """A traced graph can declare an open batch axis and still hold a Reshape to one image."""
    try:
        return bool(np.size(session.run(two)[logits]) == 2 * np.size(session.run(one)[logits]))
    except ModelError:
        return False


def _same(a: Array, b: Array) -> bool:
    tolerance = 1e-5 * np.abs(np.nan_to_num(a)).max()
    return np.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True)
