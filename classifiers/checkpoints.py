"""A timm model from a file of weights, which is never allowed to run code."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from oodgate.errors import ModelError, OptionError

_WRAPPERS = ("state_dict", "model_state_dict", "model")


def load_timm(checkpoint: Path, arch: str, size: tuple[int, ...] | None = None) -> nn.Module:
    """The numbers of classes and of channels come from the weights, which must fit exactly."""
    if not timm.is_model(arch):
        similar = get_close_matches(arch, timm.list_models())
        raise OptionError(f"timm has no architecture {arch!r}; similar names: {similar}")
    weights = _read(checkpoint)
    config = timm.models.get_pretrained_cfg(arch) or timm.models.PretrainedCfg()
    shape: dict[str, object] = {}
    if (head := weights.get(f"{_first(config.classifier)}.weight")) is not None:
        shape["num_classes"] = head.shape[0]
    if (stem := weights.get(f"{_first(config.first_conv)}.weight")) is not None:
        shape["in_chans"] = stem.shape[1]
    if config.fixed_input_size and size is not None:
        shape["img_size"] = size if len(size) > 1 else size[0]
    model: nn.Module = timm.create_model(arch, exportable=True, **shape)  # type: ignore[arg-type]
    _check_fit(weights, model.state_dict(), f"{checkpoint} does not fit {arch}")
    model.load_state_dict(weights)
    return model.eval()


def _read(checkpoint: Path) -> dict[str, Tensor]:
    try:
        with checkpoint.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        if is_safetensors:
            saved: object = load_file(checkpoint)
        else:
            saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    except OSError as error:
        raise ModelError(f"cannot read the checkpoint {checkpoint}: {error.strerror}") from error
    except Exception as error:
        raise ModelError(
            f"{checkpoint} is neither safetensors nor a plain state dict. A pickled model is not "
            "loaded, since that would run its code: save its state_dict() instead"
        ) from error
    if isinstance(saved, Mapping):
        saved = next((saved[key] for key in _WRAPPERS if key in saved), saved)
    if not isinstance(saved, Mapping) or not all(isinstance(v, Tensor) for v in saved.values()):
        raise ModelError(f"{checkpoint} holds no state dict, neither bare nor under {_WRAPPERS}")
    return {k.removeprefix("_orig_mod.").removeprefix("module."): v for k, v in saved.items()}


def _check_fit(given: Mapping[str, Tensor], wanted: Mapping[str, Tensor], what: str) -> None:
    refuse_misfits(
        what,
        missing=wanted.keys() - given.keys(),
        unexpected=given.keys() - wanted.keys(),
        reshaped=[k for k in wanted if k in given and given[k].shape != wanted[k].shape],
    )


def refuse_misfits(
    what: str,
    missing: Collection[str] = (),
    unexpected: Collection[str] = (),
    reshaped: Collection[str] = (),
) -> None:
    missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    faults = {"missing": missing, "unexpected": unexpected, "of another shape": reshaped}
    found = [
        f"{len(keys)} {kind}, such as {sorted(keys)[:3]}" for kind, keys in faults.items() if keys
    ]
    if found:
        raise ModelError(f"{what}. Its keys: {'; '.join(found)}")


def _first(names: str | tuple[str, ...] | None) -> str | None:
    return names[0] if isinstance(names, tuple | list) else names
