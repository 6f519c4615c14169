"""The training loop."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from classifiers.losses import Loss

Batch = tuple[Tensor, Tensor]  # images and their labels


def train(
    model: nn.Module, batches: Iterable[Batch], loss: Loss, steps: int, rate: float
) -> Iterator[float]:
    """Fit with AdamW on a one-cycle schedule, on the model's device, yielding each step's loss."""
    device = next(model.parameters()).device
    optimiser = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    model.train()
    for _, (images, labels) in zip(range(steps), batches, strict=False):
        value = loss(model(images.to(device)), labels.to(device))
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        schedule.step()
        yield value.item()
