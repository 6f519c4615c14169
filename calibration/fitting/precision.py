"""Lowering the classifier's numeric precision, and measuring how many predictions that changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from calibration.options import Options
from calibration.sets.extraction import Extraction, extract
from calibration.sets.labels import Classes, prediction_matrix
from calibration.sets.reading import TensorReader, random_slice
from oodgate.data import Dataset
from oodgate.errors import OptionError
from oodgate.progress import Track
from oodgate.runtime import Device, Model, Precision
from oodgate.runtime.execution.openvino_session import open_core
from oodgate.runtime.rewriting.reduced_precision import to_fp16, to_int8

_QUANTISATION_IMAGES = 128
_MIN_AGREEMENT = 0.98
_GPU_PRECISIONS = Precision.TF32, Precision.FP16


@dataclass(frozen=True)
class PrecisionAgreement:
    """How a classifier in a lower precision compares with its fp32 original."""

    same_class: float
    """The share of the calibration images for which both give the same class or findings."""
    accuracy_before: float | None
    """The original's accuracy on those images, or None if they have no labels."""


def lower_precision(classifier: Model, train: Dataset, options: Options, track: Track) -> Model:
    """Return the model converted to `options.precision`. `train` sets the ranges for int8."""
    if options.precision not in (Precision.FP32, Precision.TF32) and not classifier.task.classifies:
        raise OptionError(f"--precision {options.precision} is only for classifiers; omit it")
    match options.precision:
        case Precision.INT8:
            preprocessing, rng = classifier.preprocessing, np.random.default_rng(0)
            reader = TensorReader(train, preprocessing, options)
            images = reader.read(track(reader.draw(_QUANTISATION_IMAGES), "int8 ranges"))
            tensors = (random_slice(preprocessing, tensor, rng) for _, tensor in images)
            return to_int8(classifier, tensors)
        case Precision.FP16:
            return to_fp16(classifier)
        case Precision.BF16:
            open_core(Precision.BF16)  # which fails now, and not after the slow steps, if it must
            return replace(classifier, precision=Precision.BF16, companions={})
    return replace(classifier, precision=options.precision)


def measure_agreement(
    original: Model,
    calibration: Dataset,
    in_lower_precision: Extraction,
    classes: Classes,
    options: Options,
    track: Track,
) -> PrecisionAgreement:
    """Run the fp32 model over `calibration`, and compare its predictions with the lowered one's."""
    in_fp32 = extract(
        calibration, original.open_network([], options.device), [], options, track, "fp32"
    )
    before = _predictions_by_fingerprint(in_fp32)
    after = _predictions_by_fingerprint(in_lower_precision)
    same = np.mean([before.get(image) == prediction for image, prediction in after.items()])
    return PrecisionAgreement(float(same), in_fp32.accuracy(classes))


def precision_warnings(
    agreement: PrecisionAgreement, precision: Precision, device: Device
) -> Iterator[str]:
    """Warn if many predictions changed, or if a precision meant for GPUs was measured on a CPU."""
    if agreement.same_class < _MIN_AGREEMENT:
        yield (
            f"The lower precision changes {1 - agreement.same_class:.1%} of the predictions. "
            "Validate the model again before you deploy it, or omit --precision."
        )
    if device in (Device.CPU, Device.OPENVINO) and precision in _GPU_PRECISIONS:
        yield (
            f"A CPU does not round as a GPU does in {precision}, so the agreement with fp32 is "
            "overstated, and a GPU may refuse this bundle. Calibrate on the GPU that will serve."
        )


def _predictions_by_fingerprint(images: Extraction) -> dict[int, bytes]:
    """Map each image's fingerprint to its predicted class or findings, packed for comparison."""
    predictions = (row.tobytes() for row in prediction_matrix(images.activations))
    return dict(zip(images.fingerprints, predictions, strict=True))
