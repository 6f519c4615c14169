import numpy as np

from detectors import Fusion
from oodgate.runtime import Device, Network


def activations(classifier, tensors, needs=Fusion.needs):
    network = Network(
        classifier.tapped(needs),
        needs=needs,
        preprocessing=classifier.preprocessing,
        task=classifier.task,
        batching=classifier.batching,
        device=Device.CPU,
    )
    return network(np.asarray(tensors, np.float32))
