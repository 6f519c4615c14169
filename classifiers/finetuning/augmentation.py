"""Random changes to training images: the brain MRI study's recipe, at its full strength."""

import torch
from torch import Tensor
from torchvision.transforms import v2

from detectors import Array
from oodgate.imaging import Preprocessing

_BILINEAR = v2.InterpolationMode.BILINEAR
_ON_PIXELS = v2.Compose(
    [
        v2.RandomHorizontalFlip(0.5),
        v2.RandomVerticalFlip(0.15),
        v2.RandomAffine(15, translate=(0.08, 0.08), scale=(0.9, 1.1), interpolation=_BILINEAR),
        v2.RandomPerspective(0.2, p=0.25),
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.25, 0.05)], p=0.7),
        v2.RandomApply([v2.GaussianBlur(3, sigma=(0.1, 1.6))], p=0.2),
    ]
)
_ON_TENSORS = v2.RandomErasing(0.25, scale=(0.02, 0.1), ratio=(0.3, 3.3), value="random")


def augmented(tensors: Array, preprocessing: Preprocessing, device: torch.device) -> Tensor:
    """(images, channels, height, width), each changed in its own way by PyTorch's generator."""
    given, black, span = (
        torch.from_numpy(each).to(device) for each in (tensors, *preprocessing.unit_range(tensors))
    )
    pixels = ((given - black) / span).clamp(0, 1)
    changed = torch.stack([_ON_PIXELS(image) for image in pixels]) * span + black
    return torch.stack([_ON_TENSORS(tensor) for tensor in changed])
