"""The training loop."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn


def train(
    model: nn.Module, batches: Iterable[tuple[Tensor, Tensor]], steps: int, rate: float
) -> Iterator[float]:
    """Fit with AdamW on a one-cycle schedule, yielding the loss of each step."""
    optimiser = torch.optim.AdamW(model.parameters(), lr=rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
    model.train()
    for _, (images, targets) in zip(range(steps), batches, strict=False):
        loss = nn.functional.cross_entropy(model(images), targets, label_smoothing=0.05)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        yield loss.item()
