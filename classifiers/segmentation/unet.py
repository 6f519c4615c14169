"""A 3D U-Net for the methods of Vasiliuk et al. (arXiv:2306.13528), small enough for a CPU."""

from itertools import pairwise

from torch import Tensor, nn

WIDTHS = (8, 16, 32, 64)
STRIDE = 2 ** (len(WIDTHS) - 1)  # each side of the input must be a multiple of it


class UNet(nn.Module):
    """From (batch, channels, x, y, z) to what `head` makes of `WIDTHS[0]` features a voxel.

    Skips are added, not concatenated, which halves the cost of the decoder. It enlarges by
    repeating voxels, since ONNX Runtime's transposed convolutions are slow in 3D.
    """

    def __init__(self, channels: int, head: nn.Module, dropout: float = 0) -> None:
        super().__init__()
        levels = list(pairwise(WIDTHS))
        self.stem = nn.Sequential(*_layers(channels, WIDTHS[0]), *_layers(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(_down(fine, coarse, dropout) for fine, coarse in levels)
        self.up = nn.ModuleList(_up(coarse, fine, dropout) for fine, coarse in reversed(levels))
        self.merge = nn.ModuleList(nn.Sequential(*_layers(w, w)) for w, _ in reversed(levels))
        self.head = head

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(image))
        return logits

    def features(self, image: Tensor) -> Tensor:
        maps: Tensor = self.stem(image)
        skips = []
        for down in self.down:
            skips.append(maps)
            maps = down(maps)
        for up, merge in zip(self.up, self.merge, strict=True):
            maps = merge(up(maps) + skips.pop())
        return maps


def linear_head(classes: int) -> nn.Module:
    return nn.Conv3d(WIDTHS[0], classes, 1)


def _down(fine: int, coarse: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(dropout), nn.MaxPool3d(2), *_layers(fine, coarse), *_layers(coarse, coarse)
    )


def _up(coarse: int, fine: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Dropout(dropout), nn.Conv3d(coarse, fine, 1, bias=False), nn.Upsample(scale_factor=2)
    )


def _layers(before: int, after: int) -> list[nn.Module]:
    convolution = nn.Conv3d(before, after, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
