"""Monte Carlo dropout, as in Vasiliuk et al. (arXiv:2306.13528), but drawn once.

With the masks in the graph, a volume gets the same score each time.
"""

from copy import deepcopy

import torch
from torch import Tensor, nn

RATE = 0.1
PASSES = 5
_TILE = 7  # a mask repeats after this many voxels, or it would outweigh the network


class FixedDropout(nn.Module):
    """From a batch of one or of `PASSES`, to `PASSES`: the layers ahead of it run only once."""

    def __init__(self, channels: int, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.kept = nn.Buffer(torch.rand(PASSES, channels, _TILE, _TILE, _TILE) >= rate)

    def forward(self, maps: Tensor) -> Tensor:
        x, y, z = maps.shape[2:]
        tile = self.kept / (1 - self.rate)
        masks = tile.tile(*(-(-side // _TILE) for side in (x, y, z)))
        return maps * masks[..., :x, :y, :z]


def with_fixed_dropout(network: nn.Module) -> nn.Module:
    """A copy that gives `PASSES` results for one image."""
    network = deepcopy(network)
    for block in list(network.modules()):
        if isinstance(block, nn.Sequential) and isinstance(dropout := block[0], nn.Dropout):
            convolution = next(layer for layer in block if isinstance(layer, nn.Conv3d))
            block[0] = FixedDropout(convolution.in_channels, dropout.p)
    return network
