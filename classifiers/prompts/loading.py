"""A model from open_clip: never with random weights, and never from a pickle that holds code."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from textwrap import shorten
from traceback import walk_tb
from typing import Any, Self

import open_clip
from torch import Tensor

from classifiers.prompts.preprocessing import preprocessing_of
from oodgate.errors import ModelError, OodgateError, OptionError, SetupError
from oodgate.imaging import Preprocessing

_HUB, _FOLDER = "hf-hub:", "local-dir:"


@dataclass(frozen=True)
class Clip:
    model: Any  # frozen; open_clip's classes share no base that has their methods
    tokenizer: Callable[[list[str]], Tensor]
    preprocessing: Preprocessing

    @classmethod
    def load(cls, name: str, pretrained: str | None = None) -> Self:
        """`name` is a repository, a folder, or an architecture for the weights `pretrained`."""
        tag: dict[str, Any] = {}
        if not name.startswith((_HUB, _FOLDER)):
            name = _architecture(name)
            tag = _tag(name, pretrained)
        elif pretrained is not None:
            raise OptionError(f"{name} brings its own weights: leave out --pretrained")
        try:
            # open_clip only warns where the weights were trained with another activation.
            model, transform = open_clip.create_model_from_pretrained(
                name, pretrained, force_quick_gelu=tag.get("quick_gelu", False), weights_only=True
            )
            tokenizer = open_clip.get_tokenizer(name)
        except Exception as error:  # it fails in the ways of each library beneath it
            raise _failure(name, error, downloads=bool(tag) or name.startswith(_HUB)) from error
        if not hasattr(model, "logit_scale") or not hasattr(model, "visual"):
            raise ModelError(f"{name} is a {type(model).__name__}: it matches no images with texts")
        preprocessing = preprocessing_of(open_clip.get_model_preprocess_cfg(model), transform)
        return cls(model.eval().requires_grad_(False), tokenizer, preprocessing)

    @property
    def scale(self) -> float:
        """From cosines to logits."""
        return float(self.model.logit_scale.exp())


def _architecture(name: str) -> str:
    known, plain = open_clip.list_models(), name.replace("/", "-")
    if plain in known:
        return plain
    raise OptionError(
        f"open_clip has no architecture {name!r}; similar names: {get_close_matches(plain, known)}."
        f" A repository is written {_HUB}{name}, and a folder {_FOLDER}{name}"
    )


def _tag(architecture: str, pretrained: str | None) -> dict[str, Any]:
    """What open_clip knows of these weights, which is nothing if they are a file."""
    tag: dict[str, Any] = open_clip.get_pretrained_cfg(architecture, pretrained or "")
    if tag or (pretrained and Path(pretrained).is_file()):
        return tag
    tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture))
    raise OptionError(
        f"{architecture} needs --pretrained with a file of weights"
        + (f" or one of the tags {tags}" if tags else "")
        + (f"; {pretrained!r} is neither" if pretrained else "")
    )


def _failure(name: str, error: Exception, downloads: bool) -> OodgateError:
    # PyTorch's reader raises anything on a bad file, and advises to let a pickle run.
    modules = {frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)}
    if "torch.serialization" in modules and not isinstance(error, OSError):
        return ModelError(
            f"the weights of {name} are neither a .safetensors file nor a whole, plain state dict. "
            "A pickled model is not loaded, since that would run its code: save its state_dict()"
        )
    reason = shorten(str(error) or repr(error), 500)
    if downloads:
        return SetupError(
            f"cannot download and load {name}: {reason}\n"
            f"Check the name and the connection, or copy the model here and give {_FOLDER}FOLDER"
        )
    return ModelError(f"open_clip cannot load {name}: {reason}")
