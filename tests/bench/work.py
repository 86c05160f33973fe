"""What a row of the benchmark asks of each side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .exported import Exported
from .models import Arrays, Model
from .onnx_writer import to_onnx


@dataclass(frozen=True)
class Evaluate:
    """Gives `y`."""


@dataclass(frozen=True)
class Gradient:
    """Gives `y`, and its gradient for `x` or for every weight."""

    weights: bool = False
    # False lets peers leave `y` out. The engine always computes it.
    value: bool = True


@dataclass(frozen=True)
class Hessian:
    """Gives `x,x`: the second derivatives of `y`. The engine always computes `y` too."""


@dataclass(frozen=True)
class Train:
    """Gives the weights after one epoch, in order, of Adam at its defaults.

    The loss is cross-entropy, unless the model is a loss itself.
    """

    steps: int


@dataclass(frozen=True)
class Row:
    name: str
    task: Evaluate | Gradient | Hessian | Train
    model: Model
    batch: int
    target: float = 1  # The fastest peer's time over ours.
    dtype: str = "float32"

    @cached_property
    def weights(self) -> Arrays:
        drawn = self.model.draw_weights(np.random.default_rng(0))
        return {name: value.astype(self.dtype) for name, value in drawn.items()}

    @cached_property
    def inputs(self) -> Arrays:
        """`x`, with `label` for Train and `cotangent` for the Gradient of several values."""
        rng = np.random.default_rng(1)
        rows = self.batch * self.steps
        x = self.model.draw_input(rng, rows)
        inputs = {"x": x.astype(self.dtype) if x.dtype.kind == "f" else x}
        if self.model.output_shape is None:
            return inputs
        y_shape = (rows, *self.model.output_shape)
        if isinstance(self.task, Train):
            inputs["label"] = rng.integers(y_shape[-1], size=rows)
        elif isinstance(self.task, Gradient) and np.prod(y_shape) > 1:
            inputs["cotangent"] = rng.standard_normal(y_shape).astype(self.dtype)
        return inputs

    @property
    def steps(self) -> int:
        return self.task.steps if isinstance(self.task, Train) else 1

    @property
    def wrt(self) -> list[str]:
        """What is differentiated."""
        match self.task:
            case Train() | Gradient(weights=True):
                return list(self.weights)
            case Gradient() | Hessian():
                return ["x"]
        return []

    @property
    def required(self) -> list[str]:
        """The results that every side must give."""
        return ["x,x"] if isinstance(self.task, Hessian) else self.wrt or ["y"]

    def onnx(self, *, any_batch: bool) -> bytes:
        batch = "N" if any_batch else self.batch
        if isinstance(self.model, Exported):
            return self.model.onnx(batch)
        return to_onnx(self.model, self.weights, self.dtype, batch)
