"""Finds a module's parameters in its export, where they may be folded, rearranged and renamed."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

Arrange = Callable[..., torch.Tensor]


def randomised(module: nn.Module) -> nn.Module:
    """As training would leave it: no two tensors equal, and none all zeros or ones."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and (tensor == tensor.flatten()[0]).all():
            tensor += torch.rand_like(tensor) * 0.2 - 0.1
    return module


class _Folded(nn.Module):
    """Stands for a module that computes one tensor from its parameters alone."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.value = nn.Parameter(module().detach())

    def forward(self) -> torch.Tensor:
        return self.value


def _fold_batch_norms(parent: nn.Module) -> None:
    """A convolution must be declared just before its norm."""
    for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
        has_statistics = getattr(norm, "running_mean", None) is not None
        if isinstance(conv, nn.Conv2d | nn.Conv3d) and has_statistics:
            setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm).requires_grad_())
            setattr(parent, second, nn.Identity())


def as_exported(module: nn.Module, exporter: str) -> nn.Module:
    """Does in place what the exporter does to the parameters."""
    for part in list(module.modules()):
        _fold_batch_norms(part)
        if isinstance(part, nn.Embedding):
            part.padding_idx = None  # A Gather has no row that gets no gradient.
        if hasattr(part, "relative_position_bias"):
            part.relative_position_bias = _Folded(part.relative_position_bias)
        if exporter == "dynamo" and nn.utils.parametrize.is_parametrized(part):
            nn.utils.parametrize.remove_parametrizations(part, "weight")
    return module


@dataclass(frozen=True)
class Source:
    """A weight of the graph is `arrange` of these parameters, perhaps reshaped."""

    parameters: tuple[str, ...]
    arrange: Arrange

    def of(self, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return self.arrange(*(tensors[name] for name in self.parameters))


def _as_is(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def _in_gate_order(order: list[int], *tensors: torch.Tensor) -> torch.Tensor:
    return torch.cat([tensor.chunk(len(order))[gate] for tensor in tensors for gate in order])


def _recurrent_candidates(prefix: str, rnn: nn.LSTM | nn.GRU) -> Iterator[Source]:
    """ONNX orders the gates differently, and joins the directions and the two biases."""
    arrange = partial(_in_gate_order, [0, 3, 1, 2] if isinstance(rnn, nn.LSTM) else [1, 0, 2])
    directions = ["", "_reverse"][: 1 + rnn.bidirectional]
    for layer in range(rnn.num_layers):
        for kinds in ["weight_ih"], ["weight_hh"], ["bias_ih", "bias_hh"]:
            names = (f"{prefix}.{kind}_l{layer}{way}" for way in directions for kind in kinds)
            yield Source(tuple(names), arrange)


def _candidates(module: nn.Module) -> Iterator[Source]:
    for name, child in module.named_modules():
        if isinstance(child, nn.LSTM | nn.GRU):
            yield from _recurrent_candidates(name, child)
    for name, parameter in module.named_parameters():
        yield Source((name,), _as_is)
        if parameter.ndim == 2:
            yield Source((name,), torch.t)


def find_sources(module: nn.Module, weights: Mapping[str, np.ndarray]) -> dict[str, Source]:
    """For each of `weights` that holds parameters, by their values. Others are left out."""
    parameters = {name: value.detach() for name, value in module.named_parameters()}
    candidates = [(source, source.of(parameters).numpy()) for source in _candidates(module)]

    def holds(weight: np.ndarray, value: np.ndarray) -> bool:
        if weight.size != value.size or weight.dtype != value.dtype:
            return False
        # Folding rounds. The first elements turn most candidates away.
        return all(np.allclose(weight.flat[:n], value.flat[:n], 1e-4, 1e-6) for n in (8, None))

    sources = {}
    for name, weight in weights.items():
        found = [source for source, value in candidates if holds(weight, value)]
        # Equal parameters, such as fresh biases, are told apart by name.
        if found := [source for source in found if source.parameters == (name,)] or found:
            sources[name] = found[0]
    return sources
