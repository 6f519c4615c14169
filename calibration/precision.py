"""Lowering the classifier's precision, and what that does to its answers."""

from dataclasses import dataclass, replace

import numpy as np

from calibration.extraction import Extraction, Track, extract
from calibration.labels import UNLABELLED, Classes
from calibration.options import Options
from calibration.reading import Reader
from oodgate.data import Dataset
from oodgate.runtime import Classifier, Precision
from oodgate.runtime.lowering import to_fp16, to_int8

_RANGE_IMAGES = 128
_LEAST_AGREEMENT = 0.98


@dataclass(frozen=True)
class Agreement:
    """With the classifier as it was given, on the calibration images."""

    same_class: float
    accuracy_before: float | None

    def warnings(self) -> list[str]:
        changed = (
            f"The lower precision changes {1 - self.same_class:.1%} of the predictions. Validate "
            "the model again before you deploy it, or omit --precision."
        )
        return [changed] if self.same_class < _LEAST_AGREEMENT else []


def lowered(classifier: Classifier, train: Dataset, options: Options, track: Track) -> Classifier:
    match options.precision:
        case Precision.INT8:
            reader = Reader(train, classifier.preprocessing, options)
            drawn = reader.read(track(reader.draw(_RANGE_IMAGES), "ranges"))
            return to_int8(classifier, (tensor for _, tensor in drawn))
        case Precision.FP16:
            return to_fp16(classifier)
    return replace(classifier, precision=options.precision)


def agreement(
    original: Classifier,
    calibration: Dataset,
    after: Extraction,
    classes: Classes,
    options: Options,
    track: Track,
) -> Agreement:
    found = extract(calibration, original.network([], options.device), [], options, track, "fp32")
    by_image = dict(zip(found.fingerprints, found.activations.predicted, strict=True))
    before = np.array([by_image.get(image, -1) for image in after.fingerprints])
    targets = classes.targets([row.sample for row in found.rows], found.activations.predicted)
    right = (found.activations.predicted == targets)[targets != UNLABELLED]
    same = np.mean(before == after.activations.predicted)
    return Agreement(float(same), float(right.mean()) if right.size else None)
