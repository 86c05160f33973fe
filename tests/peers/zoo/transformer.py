"""Models of the transformers package, each wrapped to give one tensor.

Those built from a configuration are small, and have random weights.
"""

from collections.abc import Callable

import torch
import transformers
from torch import nn

from .parameters import randomised

transformers.logging.set_verbosity_error()

# The current exporter fails on fused attention with a learned bias.
_SPELLED_OUT = {"attn_implementation": "eager"}


class _OneInput(nn.Module):
    def __init__(self, model: nn.Module, call: Callable[..., torch.Tensor]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.call(self.model, x)


class _WithDecoder(_OneInput):
    def forward(self, x: torch.Tensor, prefix: torch.Tensor) -> torch.Tensor:
        decoder = {"decoder_input_ids": prefix, "decoder_attention_mask": (prefix != 0).long()}
        return self.call(self.model, x, use_cache=False, **decoder)


def _logits(model: nn.Module, x: torch.Tensor, **options: object) -> torch.Tensor:
    return model(x, **options).logits


def _text_logits(model: nn.Module, ids: torch.Tensor, **options: object) -> torch.Tensor:
    return _logits(model, ids, attention_mask=(ids != 0).long(), **options)


def _sentence_embedding(model: nn.Module, ids: torch.Tensor) -> torch.Tensor:
    return model(ids, attention_mask=(ids != 0).long()).last_hidden_state.mean(1)


def minilm() -> nn.Module:
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)
    return _OneInput(model, _sentence_embedding)


def distilbert() -> nn.Module:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    return _OneInput(model, _text_logits)


def distilgpt2() -> nn.Module:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False)
    return _OneInput(model, _text_logits)


def vit() -> nn.Module:
    name = "google/vit-base-patch16-224"
    return _OneInput(transformers.AutoModelForImageClassification.from_pretrained(name), _logits)


def whisper_tiny() -> nn.Module:
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    return _WithDecoder(model, _logits)


def t5_small() -> nn.Module:
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small", **_SPELLED_OUT)
    return _WithDecoder(model, _text_logits)


_SMALL = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}


def llama() -> nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=1000, num_key_value_heads=2, use_cache=False, **_SMALL
    )
    return _OneInput(randomised(transformers.LlamaForCausalLM(config)), _text_logits)


def wav2vec2() -> nn.Module:
    config = transformers.Wav2Vec2Config(conv_dim=[32] * 7, num_conv_pos_embeddings=16, **_SMALL)
    return _OneInput(randomised(transformers.Wav2Vec2ForCTC(config)), _logits)


def swin() -> nn.Module:
    config = transformers.SwinConfig(
        image_size=64, embed_dim=24, depths=[2, 2], num_heads=[2, 4], window_size=4, **_SPELLED_OUT
    )
    return _OneInput(randomised(transformers.SwinForImageClassification(config)), _logits)


def convnext() -> nn.Module:
    config = transformers.ConvNextConfig(
        hidden_sizes=[16, 24, 32, 48], depths=[1, 1, 2, 1], num_labels=10
    )
    return _OneInput(randomised(transformers.ConvNextForImageClassification(config)), _logits)
