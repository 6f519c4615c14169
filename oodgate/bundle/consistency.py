"""Whether a bundle's parts agree. Its hashes show only that they are as some program wrote them."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from oodgate.bundle.bundle import FINGERPRINTED, Bundle
from oodgate.bundle.manifest import Manifest
from oodgate.runtime import Task
from oodgate.threshold import Threshold


def first_fault(bundle: Bundle) -> str | None:
    """Each check relies on those before it."""
    return next(chain(_in_manifest(bundle.manifest), _in_arrays(bundle), _in_cuts(bundle)), None)


def _in_manifest(manifest: Manifest) -> Iterator[str]:
    if manifest.detector not in manifest.detectors:
        yield f"{manifest.detector!r} is to decide, and is not among its detectors"
    if manifest.heat and manifest.heat.detector not in manifest.detectors:
        yield f"{manifest.heat.detector!r} is to give heat maps, and is not among its detectors"
    if (manifest.model is None) != (manifest.task is Task.NONE):
        yield f"its task is {manifest.task}, and it has {'a' if manifest.model else 'no'} model"
    if len(set(manifest.classes)) < len(manifest.classes):
        yield "two of its classes have one name"
    if manifest.decision_threshold and len(manifest.classes) != 2:
        yield "it has a decision threshold, and not two classes"


def _in_arrays(bundle: Bundle) -> Iterator[str]:
    found, promise = bundle.calibration, bundle.manifest.promise
    scores = [a for s in found.scores.values() for a in (s.values, *s.witnesses.values())]
    columns = *scores, found.predicted, found.patients, found.reference
    if any(column.shape != (promise.images,) for column in columns):
        yield f"its calibration scores are not those of {promise.images:,} images"
    if not all(column.dtype.kind == "f" and np.isfinite(column).all() for column in scores):
        yield "some of its calibration scores are not numbers"
    counted = promise.patients if promise.certified else promise.images
    if found.reference.dtype != bool or found.reference.sum() != counted:
        yield f"it does not mark {counted:,} reference scores"
    if not 1 <= promise.rank <= counted:
        yield f"its threshold has the rank {promise.rank} among {counted:,} scores"
    if not bundle.fingerprints.keys() >= FINGERPRINTED.keys():
        yield "it lacks the fingerprints of some images"


def _in_cuts(bundle: Bundle) -> Iterator[str]:
    manifest = bundle.manifest
    for name in () if manifest.promise.catch else manifest.detectors:
        stored = bundle.threshold(name)
        if stored.value != Threshold.at_rank(stored.reference, manifest.promise.rank).value:
            yield f"the threshold of {name} is not the one that its calibration scores give"
    if manifest.promise.catch:
        stored = bundle.threshold(manifest.detector)
        kept = np.mean(stored.reference <= stored.value)
        if abs(kept - manifest.promise.keep) > 1 / len(stored.reference):
            yield "its threshold does not keep the share of calibration images that it states"
    watched = {None, *bundle.calibration.scores[manifest.detector].witnesses}
    if not manifest.charts or any(
        chart.witness not in watched or len(chart.cuts) != len(manifest.labels)
        for chart in manifest.charts
    ):
        yield "its alarm's charts are not those of its witnesses and classes"
