"""One embedding for each class: from written prompts, or from its name after a learned context."""

from collections.abc import Sequence

import torch
from open_clip.hf_model import HFTextEncoder
from torch import Tensor, nn
from torch.nn.functional import normalize

from classifiers.prompts.loading import Clip
from oodgate.errors import ModelError, OptionError


def written(clip: Clip, classes: Sequence[str], templates: Sequence[str]) -> Tensor:
    """(classes, width) at unit length: the mean direction of each class's prompts."""
    by_template = [
        clip.model.encode_text(_tokens(clip, classes, template), normalize=True)
        for template in templates
    ]
    return normalize(torch.stack(by_template).mean(dim=0), dim=-1)


class Context(nn.Module):
    """CoOp's prompt: vectors that all classes share, then the class's name and a full stop.

    The model is no submodule, so training reaches neither its weights nor its dropout.
    """

    def __init__(self, clip: Clip, classes: Sequence[str], length: int) -> None:
        super().__init__()
        self._clip = clip
        # Two fillers show where the context lies, whichever special tokens stand around it.
        self._tokens, others = (
            _tokens(clip, classes, f"{filler} " * length + "{}.") for filler in ("a", "the")
        )
        if self._tokens.shape != others.shape or ((self._tokens != others).sum(1) != length).any():
            raise ModelError("no context can be learned: the tokenizer splits even 'a' or 'the'")
        self._slots = (self._tokens != others)[..., None]
        self.vectors = nn.Parameter(0.02 * torch.randn(length, _vocabulary(clip).embedding_dim))

    def forward(self) -> Tensor:
        """(classes, width) at unit length."""
        with _vocabulary(self._clip).register_forward_hook(self._fill):
            embeddings: Tensor = self._clip.model.encode_text(self._tokens, normalize=True)
        return embeddings

    def _fill(self, _: nn.Module, __: object, words: Tensor) -> Tensor:
        return words.masked_scatter(self._slots, self.vectors.repeat(len(words), 1))


def _vocabulary(clip: Clip) -> nn.Embedding:
    tower = getattr(clip.model, "text", clip.model)
    if isinstance(tower, HFTextEncoder):
        table = tower.transformer.get_input_embeddings()
    else:
        table = getattr(tower, "token_embedding", None)
    if not isinstance(table, nn.Embedding):
        raise ModelError(f"no context can be learned: a {type(tower).__name__} embeds no tokens")
    return table


def _tokens(clip: Clip, classes: Sequence[str], template: str) -> Tensor:
    prompts = [template.replace("{}", name.replace("_", " ")) for name in classes]
    tokens, longer = clip.tokenizer(prompts), clip.tokenizer([f"{text} a" for text in prompts])
    seen: dict[tuple[int, ...], str] = {}
    for name, row, longer_row in zip(classes, tokens, longer, strict=True):
        if torch.equal(row, longer_row):  # a tokenizer cuts the end off without a word
            raise OptionError(
                f"the prompt for {name!r} fills all {len(row)} tokens that the model reads: "
                "shorten the name or the template"
            )
        if (other := seen.setdefault(tuple(row.tolist()), name)) != name:
            raise OptionError(f"the model reads {other!r} and {name!r} as the same: rename one")
    tower = getattr(clip.model, "text", None)
    if isinstance(tower, HFTextEncoder) and tower.config.pad_token_id is not None:
        # It masks the padding, which is most of BiomedCLIP's 256 tokens.
        return tokens[:, : (tokens != tower.config.pad_token_id).sum(dim=1).max()]
    return tokens
