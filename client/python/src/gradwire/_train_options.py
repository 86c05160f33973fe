"""Losses, optimisers and schedules. Names, formulas and defaults are PyTorch's."""

from dataclasses import dataclass

from gradwire import _proto as pb


@dataclass(frozen=True)
class MeanSquaredError:
    """The mean over all elements of (prediction - target)^2.

    `prediction` names a tensor of the graph, and `target` one of the data.
    """

    prediction: str
    target: str

    def to_proto(self) -> pb.Loss:
        return pb.Loss(mean_squared_error={"prediction": self.prediction, "target": self.target})


@dataclass(frozen=True)
class CrossEntropy:
    """The mean of -log softmax(logits)[target].

    `logits` names a tensor of the graph with classes along its last axis, and `target` one of
    the data: integer classes, or class probabilities in the dtype and shape of the logits.
    """

    logits: str
    target: str

    def to_proto(self) -> pb.Loss:
        return pb.Loss(cross_entropy={"logits": self.logits, "target": self.target})


@dataclass(frozen=True)
class SGD:
    lr: float = 1e-3
    momentum: float = 0.0
    nesterov: bool = False
    weight_decay: float = 0.0

    def to_proto(self) -> pb.Optimizer:
        rule = {"momentum": self.momentum, "nesterov": self.nesterov}
        return pb.Optimizer(learning_rate=self.lr, weight_decay=self.weight_decay, sgd=rule)


@dataclass(frozen=True)
class Adam:
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0

    def to_proto(self) -> pb.Optimizer:
        rule = {"beta1": self.betas[0], "beta2": self.betas[1], "epsilon": self.eps}
        return pb.Optimizer(learning_rate=self.lr, weight_decay=self.weight_decay, adam=rule)


@dataclass(frozen=True)
class Cosine:
    """Takes the learning rate to 0 along half a cosine wave, by default over the call's steps."""

    total_steps: int | None = None

    def to_proto(self) -> pb.Schedule:
        return pb.Schedule(cosine={"total_steps": self.total_steps or 0})


# A string names a tensor of one element that the graph computes.
Loss = MeanSquaredError | CrossEntropy | str
Optimizer = SGD | Adam
Schedule = Cosine
