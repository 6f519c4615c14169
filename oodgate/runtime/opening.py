"""The runner that a task calls for."""

from oodgate.imaging import Recipe
from oodgate.runtime.card import Task
from oodgate.runtime.network import Network
from oodgate.runtime.runner import Runner, Unaided
from oodgate.runtime.session import Device
from oodgate.runtime.tapped import Tapped
from oodgate.runtime.windows import Segmenter


def open_runner(
    tapped: Tapped | None,
    preprocessing: Recipe,
    task: Task,
    device: Device = Device.AUTO,
    threads: int = 0,
) -> Runner:
    if tapped is None:
        return Unaided(preprocessing)
    return open_network(tapped, preprocessing, task, device, threads)


def open_network(
    tapped: Tapped, preprocessing: Recipe, task: Task, device: Device, threads: int = 0
) -> Network:
    kind = Segmenter if task is Task.SEGMENTATION else Network
    return kind(tapped, preprocessing, task, device, threads)
