"""Networks by name: timm's, `torchvision:NAME`, `hf:REPO_OR_FOLDER`, and the brain MRI study's."""

from types import ModuleType

from classifiers.architectures import study, timm_models, torchvision_models
from classifiers.architectures.built import Built, Trained
from classifiers.architectures.hub import timm_name
from oodgate.errors import OptionError

__all__ = ["Built", "Trained", "build", "library_of"]


def build(
    arch: str,
    *,
    classes: int,
    channels: int = 3,
    size: tuple[int, int] | None = None,
    pretrained: bool,
) -> Built:
    """With a new head for `classes`, on downloaded weights if `pretrained`."""
    library, name = library_of(arch)
    built: Built = library.build(name, classes, channels, size, pretrained)
    return built


def library_of(arch: str) -> tuple[ModuleType, str]:
    """The module that knows the architecture, and its name there.

    Each has `build` and `load`, and all but the study's have `published`.
    """
    match arch.split(":", 1):
        case [name] if name in study.SIDES:
            return study, name
        case [name] | ["timm", name]:
            return timm_models, name
        case ["torchvision", name]:
            return torchvision_models, name
        case ["hf", place] if place:
            if found := timm_name(place):
                return timm_models, found
            from classifiers.architectures import hugging_face  # transformers is slow to import

            return hugging_face, place
    raise OptionError(
        f"the architecture must be a timm name, one of {', '.join(study.SIDES)}, "
        f"torchvision:NAME or hf:REPO_OR_FOLDER, got {arch!r}"
    )
