"""Optimisers and their schedules. Formulas and defaults are PyTorch's."""

from dataclasses import dataclass
from typing import Any

from gradwire import _proto as pb


@dataclass(frozen=True)
class SGD:
    lr: float = 1e-3
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def rule(self) -> dict[str, Any]:
        return {"sgd": {"momentum": self.momentum, "nesterov": self.nesterov}}


@dataclass(frozen=True)
class Adam:
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def rule(self) -> dict[str, Any]:
        return {"adam": {"beta1": self.betas[0], "beta2": self.betas[1], "epsilon": self.eps}}


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam whose decay shrinks the weights directly, and not through their gradients."""

    weight_decay: float = 0.01

    def rule(self) -> dict[str, Any]:
        return {"adamw": super().rule()["adam"]}


@dataclass(frozen=True)
class RMSprop:
    lr: float = 0.01
    alpha: float = 0.99
    eps: float = 1e-8
    weight_decay: float = 0.0
    momentum: float = 0.0
    centered: bool = False

    def rule(self) -> dict[str, Any]:
        averages = {"alpha": self.alpha, "momentum": self.momentum, "centered": self.centered}
        return {"rmsprop": averages | {"epsilon": self.eps}}


@dataclass(frozen=True)
class Adagrad:
    lr: float = 0.01
    lr_decay: float = 0.0
    weight_decay: float = 0.0
    eps: float = 1e-10

    def rule(self) -> dict[str, Any]:
        return {"adagrad": {"epsilon": self.eps, "learning_rate_decay": self.lr_decay}}


Optimizer = SGD | Adam | AdamW | RMSprop | Adagrad


def to_proto(
    optimizer: Optimizer | None, clip_norm: float | None, clip_value: float | None
) -> pb.Optimizer:
    optimizer = optimizer or Adam()
    return pb.Optimizer(
        learning_rate=optimizer.lr,
        weight_decay=optimizer.weight_decay,
        clip_norm=clip_norm,
        clip_value=clip_value,
        **optimizer.rule(),
    )


@dataclass(frozen=True, kw_only=True)
class _Schedule:
    warmup_steps: int = 0
    """Over so many first steps the learning rate rises evenly."""
    cumulative: bool = False
    """Counts steps from the upload, so that one schedule can span many calls."""

    def _with(self, **kind: Any) -> pb.Schedule:
        return pb.Schedule(warmup_steps=self.warmup_steps, cumulative=self.cumulative, **kind)


@dataclass(frozen=True)
class Constant(_Schedule):
    """Keeps the learning rate as it is, after any warm-up."""

    def to_proto(self) -> pb.Schedule:
        return self._with()


@dataclass(frozen=True)
class Cosine(_Schedule):
    """Takes the learning rate to 0 along half a cosine wave, by default over the call's steps."""

    total_steps: int | None = None

    def to_proto(self) -> pb.Schedule:
        return self._with(cosine={"total_steps": self.total_steps or 0})


@dataclass(frozen=True)
class Step(_Schedule):
    """Multiplies the learning rate by `factor` after each `every` steps."""

    every: int
    factor: float = 0.1

    def to_proto(self) -> pb.Schedule:
        return self._with(step={"every": self.every, "factor": self.factor})


Schedule = Constant | Cosine | Step
