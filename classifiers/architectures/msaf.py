"""Multi-scale attention fusion, as in the brain MRI study (BrainMRI-OOD-10Models)."""

import torch
from torch import Tensor, nn

_WIDTH = 256


class Scale(nn.Module):
    """From one feature map to a vector: projection, squeeze-and-excitation, and the mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.Conv2d(channels, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH), nn.GELU()
        )
        self.excite = nn.Sequential(
            nn.Linear(_WIDTH, 16, bias=False),
            nn.GELU(),
            nn.Linear(16, _WIDTH, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, feature_map: Tensor) -> Tensor:
        # A channel's gate is the same at each position, so it can follow the mean.
        pooled = self.project(feature_map).mean((2, 3))
        gated: Tensor = pooled * self.excite(pooled)
        return gated


class Msaf(nn.Module):
    """A shared scorer weighs the scales. The head sees their weighted sum, then each of them."""

    def __init__(self, backbone: nn.Module, channels: list[int], classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.scales = nn.ModuleList(map(Scale, channels))
        self.scorer = nn.Sequential(
            nn.Linear(_WIDTH, 64), nn.GELU(), nn.Dropout(0.0875), nn.Linear(64, 1)
        )
        self.head = nn.Sequential(
            nn.Linear((len(channels) + 1) * _WIDTH, _WIDTH),
            nn.GELU(),
            nn.Dropout(0.35),
            nn.Linear(_WIDTH, classes),
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = zip(self.scales, self.backbone(images), strict=True)
        # Kept apart, since the search for taps would take a stack of them for a feature map.
        vectors = [scale(each) for scale, each in maps]
        shares = torch.cat([self.scorer(vector) for vector in vectors], dim=1).softmax(dim=1)
        fused = (torch.stack(vectors, dim=1) * shares.unsqueeze(2)).sum(dim=1)
        logits: Tensor = self.head(torch.cat([fused, *vectors], dim=1))
        return logits
