"""Two backbones side by side, as in the brain MRI study (BrainMRI-OOD-10Models)."""

import torch
from torch import Tensor, nn


class Hybrid(nn.Module):
    """Both see the image. Their pooled vectors are joined, and narrowed to 256 features."""

    def __init__(self, backbones: list[nn.Module], width: int, classes: int) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(backbones)
        self.head = nn.Sequential(
            nn.Linear(width, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, classes)
        )

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(torch.cat([each(images) for each in self.backbones], dim=1))
        return logits
