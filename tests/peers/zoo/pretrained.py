"""Models from Hugging Face, each wrapped to give one tensor."""

from collections.abc import Callable

import torch
import transformers
from torch import nn


class _OneInput(nn.Module):
    def __init__(self, model: nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.call(self.model, x)


def _masked(model: nn.Module, ids: torch.Tensor) -> transformers.utils.ModelOutput:
    return model(input_ids=ids, attention_mask=(ids != 0).long())


def minilm() -> nn.Module:
    """The sentence's embedding: the mean over its tokens."""
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)
    return _OneInput(model, lambda model, ids: _masked(model, ids).last_hidden_state.mean(1))
