"""Finds a module's parameters in its export, where they may be folded, rearranged and renamed."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

Arrange = Callable[..., torch.Tensor]


def fold_batch_norms(module: nn.Module) -> nn.Module:
    """Does in place what the exporters do. A convolution must be declared just before its norm."""
    for parent in list(module.modules()):
        for (first, conv), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and hasattr(norm, "running_mean"):
                setattr(parent, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return module


@dataclass(frozen=True)
class Source:
    """A weight of the graph is `arrange` of these parameters."""

    parameters: tuple[str, ...]
    arrange: Arrange

    def of(self, tensors: Mapping[str, torch.Tensor]) -> torch.Tensor:
        return self.arrange(*(tensors[name] for name in self.parameters))


def _as_is(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def _candidates(module: nn.Module) -> Iterator[Source]:
    for name, parameter in module.named_parameters():
        yield Source((name,), _as_is)
        if parameter.ndim == 2:
            yield Source((name,), torch.t)


def find_sources(module: nn.Module, weights: Mapping[str, np.ndarray]) -> dict[str, Source]:
    """For each of `weights` that holds parameters, by their values. Others are left out."""
    parameters = {name: value.detach() for name, value in module.named_parameters()}
    candidates = [(source, source.of(parameters).numpy()) for source in _candidates(module)]

    def holds(weight: np.ndarray, value: np.ndarray) -> bool:
        if weight.shape != value.shape or weight.dtype != value.dtype:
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
