"""Training only a model's new layers, and finding the features that they read."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn


def freeze_all_but(model: nn.Module, head: list[nn.Parameter]) -> None:
    model.requires_grad_(False)
    for parameter in head:
        parameter.requires_grad_(True)


def start_training(model: nn.Module) -> None:
    """Frozen layers stay in evaluation mode, or their batch statistics would still move."""
    model.eval()
    for module in _trained_modules(model):
        module.train()


def separable_head(model: nn.Module, image: Tensor) -> nn.Module | None:
    """The module with all that is trained, if it turns one tensor of features into the logits."""
    count = sum(parameter.requires_grad for parameter in model.parameters())
    whole = [each for each in _trained_modules(model) if len([*each.parameters()]) == count]
    if not whole:
        return None
    head = whole[-1]  # the innermost, which comes after any pooling
    calls, logits = _calls(model, head, image)
    if len(calls) != 1 or len(calls[0]) != 1 or not isinstance(calls[0][0], Tensor):
        return None
    with torch.no_grad():
        output = head(calls[0][0])
    is_last = isinstance(output, Tensor) and output.shape == logits.shape
    return head if is_last and torch.allclose(output, logits) else None


def features(model: nn.Module, head: nn.Module, images: Tensor) -> Tensor:
    ((found,),), _ = _calls(model, head, images)
    # A transformer's class token is a view, which would keep all the other tokens alive.
    return found.to("cpu", copy=True)


@torch.no_grad()
def _calls(
    model: nn.Module, head: nn.Module, images: Tensor
) -> tuple[list[tuple[Tensor, ...]], Tensor]:
    """The arguments of each call of the head, and the logits."""
    calls: list[tuple[Tensor, ...]] = []
    with head.register_forward_pre_hook(lambda _, arguments: calls.append(arguments)):
        return calls, model.eval()(images)


def _trained_modules(model: nn.Module) -> Iterator[nn.Module]:
    for module in model.modules():
        if {parameter.requires_grad for parameter in module.parameters()} == {True}:
            yield module
