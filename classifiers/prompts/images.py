"""An image's embedding, and those of its patches as GL-MCM defines them.

A patch's embedding is not the tower's output at its place, which has attended to the whole image.
It is what the tower's last attention would give if the patch attended to itself alone.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from open_clip.modified_resnet import ModifiedResNet
from open_clip.transformer import VisionTransformer
from timm.models import VisionTransformer as TimmTransformer
from torch import Tensor, nn
from torch.nn.functional import normalize


class _Patches(NamedTuple):
    attention: nn.Module  # the tower's last
    embed: Callable[[Tensor], Tensor]  # from the input of that to (images, patches, width)


class ImageEncoder(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._patches = _patches_of(model.visual)

    @property
    def why_no_patches(self) -> str | None:
        if self._patches:
            return None
        tower = getattr(self.model.visual, "trunk", self.model.visual)
        return (
            "patch embeddings are defined for CLIP's ResNet, and for open_clip's or timm's plain "
            f"ViT with no attention pool, but not for this model's {type(tower).__name__}"
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """(images, width) and, if there are any, (images, patches, width), at unit length."""
        if self._patches is None:
            return (self.model.encode_image(images, normalize=True),)
        inputs: list[Tensor] = []
        with self._patches.attention.register_forward_pre_hook(lambda _, x: inputs.append(x[0])):
            whole = self.model.encode_image(images, normalize=True)
        return whole, normalize(self._patches.embed(inputs[0]), dim=-1)


def _patches_of(tower: Any) -> _Patches | None:
    trunk: Any = getattr(tower, "trunk", None)
    if isinstance(tower, ModifiedResNet):
        return _Patches(tower.attnpool, partial(_of_resnet, tower.attnpool))
    if isinstance(tower, VisionTransformer) and tower.attn_pool is None:
        return _Patches(tower.transformer.resblocks[-1], partial(_of_vit, tower))
    plain = type(trunk) is TimmTransformer  # its subclasses have other heads
    if plain and trunk.attn_pool is None and not hasattr(tower.head, "pool"):
        return _Patches(trunk.blocks[-1], partial(_of_timm_vit, tower))
    return None


def _of_resnet(pool: Any, maps: Tensor) -> Any:
    return pool.c_proj(pool.v_proj(maps.flatten(2).transpose(1, 2)))


def _of_vit(tower: Any, tokens: Tensor) -> Any:
    return tower.ln_post(_each_alone(tower.transformer.resblocks[-1], tokens[:, 1:])) @ tower.proj


def _of_timm_vit(tower: Any, tokens: Tensor) -> Any:
    trunk = tower.trunk
    patches = _each_alone(trunk.blocks[-1], tokens[:, trunk.num_prefix_tokens :])
    return tower.head(trunk.head(trunk.fc_norm(trunk.norm(patches))))


def _each_alone(block: nn.Module, tokens: Tensor) -> Any:
    """In a sequence of one, attention passes the value on, whatever else the block is made of."""
    return block(tokens.flatten(0, 1)[:, None]).reshape(tokens.shape)
