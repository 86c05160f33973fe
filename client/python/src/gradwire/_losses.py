"""What training minimises. Formulas and defaults are PyTorch's.

`prediction` and `logits` name a tensor of the graph, and `target` one of the data.
"""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from gradwire import _proto as pb


@dataclass(frozen=True)
class MeanSquaredError:
    """The mean over all elements of (prediction - target)^2."""

    prediction: str
    target: str

    def to_proto(self) -> pb.Loss:
        return pb.Loss(mean_squared_error=vars(self))


@dataclass(frozen=True)
class L1:
    """The mean over all elements of |prediction - target|."""

    prediction: str
    target: str

    def to_proto(self) -> pb.Loss:
        return pb.Loss(l1=vars(self))


@dataclass(frozen=True)
class Huber:
    """Half the squared error up to `delta`, and a straight line from there."""

    prediction: str
    target: str
    delta: float = 1.0

    def to_proto(self) -> pb.Loss:
        return pb.Loss(huber=vars(self))


@dataclass(frozen=True)
class BinaryCrossEntropy:
    """Of sigmoid(logits). `target` holds numbers from 0 to 1, in the shape of the logits."""

    logits: str
    target: str
    _: KW_ONLY
    positive_weights: ArrayLike | None = None
    """What a positive example counts for: one number, or one for each place of the last axis."""

    def to_proto(self) -> pb.Loss:
        weights = {"positive_weights": _numbers(self.positive_weights)}
        return pb.Loss(binary_cross_entropy=vars(self) | weights)


@dataclass(frozen=True)
class CrossEntropy:
    """The mean of -log softmax(logits)[target].

    `target` holds integer classes, or class probabilities in the dtype and shape of the logits.
    """

    logits: str
    target: str
    _: KW_ONLY
    class_weights: ArrayLike | None = None
    ignored_label: int | None = None
    """Rows with this class count for nothing."""
    smoothing: float = 0.0
    """The share of each target that is spread evenly over the classes."""
    class_axis: int = -1

    def to_proto(self) -> pb.Loss:
        return pb.Loss(cross_entropy=vars(self) | {"class_weights": _numbers(self.class_weights)})


def _numbers(weights: ArrayLike | None) -> list[float]:
    return [] if weights is None else np.asarray(weights, np.float64).ravel().tolist()


# A string names a tensor of one element that the graph computes.
Loss = MeanSquaredError | L1 | Huber | BinaryCrossEntropy | CrossEntropy | str
