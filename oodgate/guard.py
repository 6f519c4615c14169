"""The guard: a classifier and its detectors, from a file to a verdict."""

import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from detectors import Array, Scores
from oodgate.bundle import Bundle, load_bundle
from oodgate.bundle.guarded import guarded
from oodgate.bundle.probing import check_probes
from oodgate.errors import Cause, OptionError, RefusalError
from oodgate.imaging import Limits, Origin, decode, read_file
from oodgate.prefetch import prefetched
from oodgate.runtime import Device, Network, Task
from oodgate.runtime.network import batches
from oodgate.verdict import Judgement, Opinion, Prediction, Verdict

File = str | os.PathLike[str] | bytes


class Prepared(NamedTuple):
    tensor: Array | RefusalError  # compact
    origin: Origin


class Guard:
    """Judges images with a bundle. Judging changes no state, so threads may share a guard."""

    def __init__(self, bundle: Bundle, bundle_id: str, network: Network, limits: Limits) -> None:
        self.bundle_id = bundle_id
        self.manifest = bundle.manifest
        self.limits = limits
        self.device = network.session.device
        self.why_not_cuda = network.session.why_not_cuda
        self.batch_size = network.batch_size  # the most images in one forward pass
        main = self.manifest.detector
        self.reasons = tuple(bundle.calibration.scores[main].witnesses) or (main,)
        self._network = network
        self._detectors = bundle.detectors
        self._methods = [fitted.detector for fitted in bundle.detectors.values()]
        self._thresholds = {name: bundle.threshold(name) for name in bundle.detectors}
        self.threshold = self._thresholds[main]

    @classmethod
    def load(
        cls,
        bundle: str | os.PathLike[str],
        *,
        device: Device | str = Device.AUTO,
        threads: int = 0,
        limits: Limits = Limits(),
    ) -> Self:
        """Verify the bundle's hashes and replay its probes. With 0 `threads`, each core is used."""
        if device not in list(Device):
            raise OptionError(f"device must be one of {', '.join(Device)}, got {device!r}")
        contents, bundle_id = load_bundle(Path(bundle))
        contents = guarded(contents)
        network = contents.network(Device(device), threads)
        check_probes(network, contents)
        network.warm_up([fitted.detector for fitted in contents.detectors.values()])
        return cls(contents, bundle_id, network, limits)

    def predict(self, image: File) -> Verdict:
        """Judge a file, given as its path or its bytes. Raises `RefusalError` if it cannot."""
        (outcome,) = self.judge([self.prepare(image)])
        if isinstance(outcome, RefusalError):
            raise outcome
        return outcome

    def predict_many(self, images: Iterable[File]) -> Iterator[Verdict | RefusalError]:
        """Judge files in batches, in order. A refusal is yielded, and costs only its own file."""
        if isinstance(images, str | bytes):
            raise TypeError("predict_many takes an iterable of files; for one, call predict")
        for batch in batches(prefetched(self.prepare, images)):
            yield from self.judge(batch)

    def prepare(self, image: File) -> Prepared:
        """The first half of a prediction: decode and preprocess."""
        origin = Origin()
        try:
            if isinstance(image, str | os.PathLike):
                image = read_file(Path(image), self.limits)
            elif not isinstance(image, bytes | bytearray | memoryview):
                raise TypeError(f"give an image as a path or as bytes, got {type(image).__name__}")
            decoded = decode(bytes(image), self.limits)
            origin = decoded.origin
            return Prepared(self.manifest.preprocessing.compact(decoded), origin)
        except RefusalError as refusal:  # whose traceback holds the pixels
            return Prepared(RefusalError(refusal.cause, refusal.message), origin)

    def judge(self, batch: Sequence[Prepared]) -> list[Verdict | RefusalError]:
        """The second half: one forward pass, and the detectors."""
        tensors = [tensor for tensor, _ in batch if not isinstance(tensor, RefusalError)]
        outcomes = iter(self._judge(tensors) if tensors else ())
        return [t if isinstance(t, RefusalError) else next(outcomes) for t, _ in batch]

    def _judge(self, tensors: Sequence[Array]) -> list[Verdict | RefusalError]:
        if len({tensor.dtype for tensor in tensors}) > 1:
            tensors = [self.manifest.preprocessing.normalised(tensor) for tensor in tensors]
        with np.errstate(all="ignore"):
            activations = self._network(np.stack(tensors), self._methods)
            scores = {name: fitted.score(activations) for name, fitted in self._detectors.items()}
            probabilities = activations.probabilities
        judged = activations.finite & np.isfinite([s.values for s in scores.values()]).all(axis=0)
        predicted = activations.predicted
        return [
            self._verdict(self._prediction(probabilities[row], predicted[row]), scores, row)
            if judged[row]
            else non_finite()
            for row in range(len(tensors))
        ]

    def _verdict(self, prediction: Prediction, scores: dict[str, Scores], row: int) -> Verdict:
        others = {name: self._judgement(name, scores[name], row) for name in scores}
        ood = others.pop(self.manifest.detector)
        return Verdict(
            id=uuid.uuid4().hex,
            bundle=self.bundle_id,
            prediction=prediction,
            ood=ood,
            detectors={n: Opinion(score=j.score, flagged=j.flagged) for n, j in others.items()},
        )

    def _prediction(self, probabilities: Array, predicted: int) -> Prediction:
        classes = self.manifest.classes
        by_class = dict(zip(classes, probabilities.tolist(), strict=True))
        findings = [name for name, probability in by_class.items() if probability >= 0.5]
        return Prediction(
            label=classes[predicted],
            confidence=probabilities[predicted],
            probabilities=by_class,
            findings=findings if self.manifest.task is Task.MULTILABEL else None,
        )

    def _judgement(self, detector: str, scores: Scores, row: int) -> Judgement:
        threshold, score = self._thresholds[detector], scores.values[row]
        flagged = bool(threshold.flags(score))
        witnesses = {name: float(terms[row]) for name, terms in scores.witnesses.items()}
        reason = max(witnesses, key=witnesses.__getitem__, default=detector)
        return Judgement(
            flagged=flagged,
            score=score,
            threshold=threshold.value,
            p_value=float(threshold.p_values(score)),
            reason=reason if flagged else None,
            witnesses=witnesses,
            certified=self.manifest.promise.certified,
        )


def non_finite() -> RefusalError:
    return RefusalError(Cause.NON_FINITE_OUTPUT, "the model gives NaN or infinity for this image")
