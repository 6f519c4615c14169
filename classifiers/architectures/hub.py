"""A repository or folder holds a model in timm's layout or in that of transformers."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download

from classifiers.failures import downloading
from oodgate.errors import ModelError, OptionError


def timm_name(place: str) -> str | None:
    """The name under which timm loads it, if it is timm's."""
    if local := Path(place).is_dir():
        path = Path(place, "config.json")
    elif place.startswith((".", "/", "~")):
        raise OptionError(f"there is no folder {place}")
    else:
        with downloading(place):
            path = Path(hf_hub_download(place, "config.json"))
    try:
        config = json.loads(path.read_bytes())
        is_timms = "architecture" in config and config.get("model_type") in (None, "timm_wrapper")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ModelError(
            f"{place} has no readable config.json, which timm and transformers save beside "
            "the weights. For weights alone, give their file and --arch"
        ) from error
    return f"{'local-dir' if local else 'hf-hub'}:{place}" if is_timms else None
