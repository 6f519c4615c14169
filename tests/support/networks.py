import numpy as np

from detectors import DETECTORS
from oodgate.runtime import Device, Network

FUSION = DETECTORS["fusion"]()


def network_of(classifier, detectors):
    return Network(
        classifier.tapped(need for detector in detectors for need in detector.needs),
        taps=classifier.taps,
        preprocessing=classifier.preprocessing,
        task=classifier.task,
        batching=classifier.batching,
        gradient=classifier.gradient,
        device=Device.CPU,
    )


def activations(classifier, tensors, needs=FUSION.needs):
    asking = [type("Asking", (type(FUSION),), {"needs": tuple(needs)})()]
    return network_of(classifier, asking)(np.asarray(tensors, np.float32), asking)
