"""The image classifiers of transformers, from the Hub or a folder. No remote code is run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.utils import logging

from classifiers.architectures.built import Built, Size, Trained, downloading, first_line
from classifiers.architectures.image_processors import defaults_of, transform_of
from classifiers.checkpoints import refuse_misfits
from oodgate.errors import ModelError, OptionError
from oodgate.runtime import ModelCard, Task


class Logits(nn.Module):
    """transformers answers with a record, of which this keeps the logits."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.network(pixel_values=images).logits
        return logits


def build(place: str, classes: int, channels: int, size: Size | None, pretrained: bool) -> Built:
    """A model that is pretrained keeps its channels, and any size that its positions fix."""
    config = _config(place)
    config.num_labels = classes
    defaults = defaults_of(_processor(place), channels if not pretrained else _channels(config))
    defaults = {key: defaults[key] for key in defaults.keys() - {"resize", "crop_fraction"}}
    defaults["size"] = size or defaults["size"]
    if pretrained:
        network, report = _load(place, config, None)
        base = f"{network.base_model_prefix}."
        lost = [key for key in report["missing_keys"] if key.startswith(base)]
        refuse_misfits(f"{place} does not fit its own configuration", missing=lost)
    else:
        config.num_channels = channels
        with _reading(place):
            network = _class(config, place)._from_config(config, dtype=torch.float32)
    shared = set(network.base_model.parameters())
    head = [p for p in network.parameters() if p not in shared]
    return Built(Logits(network).train(), head, defaults)


def published(place: str, size: Size | None) -> Trained:
    config, processor = _config(place), _processor(place)
    model = _strictly(place, config, None, f"{place} is not a whole image classifier")
    names = tuple(config.id2label[index] for index in range(config.num_labels))
    unnamed = all(name == f"LABEL_{index}" for index, name in enumerate(names))
    multilabel = config.problem_type == "multi_label_classification"
    card = ModelCard(
        classes=None if unnamed or (len(names) == 1 and not multilabel) else names,
        task=Task.MULTILABEL if multilabel else None,
    )
    defaults = defaults_of(processor, _channels(config))
    return Trained(model, defaults, card, transform_of(processor))


def load(
    place: str, weights: Mapping[str, Tensor], classes: int, channels: int, what: str
) -> nn.Module:
    """Through transformers, which knows the names that its earlier versions gave the keys."""
    config = _config(place)
    config.num_labels, config.num_channels = classes, channels
    return _strictly(place, config, dict(weights), what)


def _strictly(place: str, config: Any, weights: dict[str, Tensor] | None, what: str) -> nn.Module:
    network, report = _load(place, config, weights)
    refuse_misfits(
        what,
        missing=report["missing_keys"],
        unexpected=report["unexpected_keys"],
        reshaped=[key for key, *_ in report["mismatched_keys"]],
    )
    return Logits(network)


def _load(place: str, config: Any, weights: dict[str, Tensor] | None) -> tuple[Any, Any]:
    with _reading(place):
        loaded: tuple[Any, Any] = _class(config, place).from_pretrained(
            place if weights is None else None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            weights_only=True,
            ignore_mismatched_sizes=True,  # so that they are reported by name
            output_loading_info=True,
        )
    return loaded


def _class(config: Any, place: str) -> Any:
    """Some architectures have two, such as DeiT with and without its teacher."""
    found = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), None)
    if found is None:
        raise OptionError(f"{place} is a {config.model_type} model, not an image classifier")
    choices = found if isinstance(found, tuple) else (found,)
    return next((c for c in choices if c.__name__ in (config.architectures or ())), choices[0])


def _config(place: str) -> Any:
    with _reading(place):
        return transformers.AutoConfig.from_pretrained(place, trust_remote_code=False)


def _processor(place: str) -> Any:
    """Pillow's, whose filters are the ones that serving uses."""
    with _reading(place):
        processors: Any = transformers.AutoImageProcessor
        return processors.from_pretrained(place, backend="pil", trust_remote_code=False)


def _channels(config: Any) -> int:
    return int(getattr(config, "num_channels", 3))


@contextmanager
def _reading(place: str) -> Iterator[None]:
    """Without the library's own report on the keys, which the errors here replace."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except (OptionError, ModelError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and not Path(place).is_dir():
            with downloading(place):
                raise
        raise ModelError(f"transformers cannot load {place}: {first_line(error)}") from error
    finally:
        logging.set_verbosity(verbosity)
