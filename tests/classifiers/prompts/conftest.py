from functools import cache

import pytest

from classifiers.prompts.loading import Clip
from tests.support.clips import POOLED, RESNET, TIMM, VIT, tiny_clip

_TOWERS = {"vit": VIT, "resnet": RESNET, "biomed": TIMM, "pooled": POOLED}


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """From a kind of model to its name for open_clip."""
    return cache(
        lambda kind: tiny_clip(
            tmp_path_factory.mktemp(kind), _TOWERS[kind], bert=kind in ("biomed", "pooled")
        )
    )


@pytest.fixture(scope="session")
def loaded(saved):
    return cache(lambda kind: Clip.load(saved(kind)))
