"""The benchmarked models. Each is written once, against operations that every side supplies."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]
Function = Callable[..., Any]

ONNX_ACTIVATIONS = {
    "relu": "Relu",
    "leaky_relu": "LeakyRelu",
    "tanh": "Tanh",
    "sigmoid": "Sigmoid",
    "softplus": "Softplus",
    "gelu": "Gelu",
}
ACTIVATIONS = (*ONNX_ACTIVATIONS, "silu")


class Ops(Protocol):
    def linear(self, x: Any, weight: Any, bias: Any) -> Any: ...
    def activate(self, name: str, x: Any) -> Any: ...
    def convolve(self, x: Any, kernel: Any) -> Any: ...  # 3 x 3, keeping the size.
    def batch_norm(self, x: Any, scale: Any, bias: Any) -> Any: ...  # In training mode.
    def max_pool(self, x: Any) -> Any: ...  # 2 x 2.
    def flatten(self, x: Any) -> Any: ...
    def column(self, x: Any, index: int) -> Any: ...
    def mean(self, x: Any) -> Any: ...
    def repeat(self, count: int, step: Function, state: list[Any]) -> list[Any]: ...
    def laplacian(self, function: Function, x: Any, axes: int) -> Any: ...


class Model(Protocol):
    """A function from `x` to `y`. Shapes leave out the batch axis; a loss has none."""

    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def output_shape(self) -> tuple[int, ...] | None: ...
    @property
    def activation(self) -> str: ...
    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray: ...
    def draw_weights(self, rng: np.random.Generator) -> Arrays: ...
    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any: ...


@dataclass(frozen=True)
class Mlp:
    widths: tuple[int, ...]
    activation: str

    def __str__(self) -> str:
        return f"{self.activation} MLP {'-'.join(map(str, self.widths))}"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.widths[:1]

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.widths[-1:]

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.standard_normal((rows, *self.input_shape))

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        """As torch.nn.Linear does."""
        weights = {}
        for layer, (inputs, outputs) in enumerate(pairwise(self.widths)):
            bound = inputs**-0.5
            weights[f"w{layer}"] = rng.uniform(-bound, bound, (outputs, inputs))
            weights[f"b{layer}"] = rng.uniform(-bound, bound, outputs)
        return weights

    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any:
        for layer in range(len(self.widths) - 1):
            if layer > 0:
                x = ops.activate(self.activation, x)
            x = ops.linear(x, weights[f"w{layer}"], weights[f"b{layer}"])
        return x


@dataclass(frozen=True)
class Cnn:
    """Classifies grey images, with stages of convolution, BatchNorm, Swish and max pooling."""

    channels: tuple[int, ...]
    side: int
    output_shape = (10,)
    activation = "silu"

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (1, self.side, self.side)

    @property
    def _head(self) -> Mlp:
        features = self.channels[-1] * (self.side >> len(self.channels)) ** 2
        return Mlp((features, *self.output_shape), self.activation)

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.standard_normal((rows, *self.input_shape))

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        weights = self._head.draw_weights(rng)
        for stage, (inputs, outputs) in enumerate(pairwise((1, *self.channels))):
            bound = (9 * inputs) ** -0.5
            weights[f"kernel{stage}"] = rng.uniform(-bound, bound, (outputs, inputs, 3, 3))
            weights[f"scale{stage}"] = rng.uniform(0.5, 1.5, outputs)
            weights[f"shift{stage}"] = rng.uniform(-0.5, 0.5, outputs)
        return weights

    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any:
        for stage in range(len(self.channels)):
            x = ops.convolve(x, weights[f"kernel{stage}"])
            x = ops.batch_norm(x, weights[f"scale{stage}"], weights[f"shift{stage}"])
            x = ops.max_pool(ops.activate(self.activation, x))
        return self._head.forward(ops, weights, ops.flatten(x))


@dataclass(frozen=True)
class Activation:
    """One element-wise function on [-5, 5]. The batch is the number of values."""

    activation: str
    input_shape = ()
    output_shape = ()

    def __str__(self) -> str:
        return self.activation

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return rng.uniform(-5, 5, rows)

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        return {}

    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any:
        return ops.activate(self.activation, x)


@dataclass(frozen=True)
class LotkaVolterra:
    """From one row of four rates to the sum of the two populations after some RK4 steps."""

    steps: int
    input_shape = (4,)
    output_shape = ()
    activation = ""

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return np.array([[1.5, 1, 3, 1]])

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        return {}

    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any:
        a, b, c, d = (ops.column(x, i) for i in range(4))
        h = 2 / self.steps

        def slopes(prey: Any, hunters: Any) -> tuple[Any, Any]:
            meetings = prey * hunters
            return a * prey - b * meetings, d * meetings - c * hunters

        def step(*state: Any) -> list[Any]:
            ks = [slopes(*state)]
            for reach in (h / 2, h / 2, h):
                ks.append(slopes(*(s + k * reach for s, k in zip(state, ks[-1], strict=True))))
            terms = zip(state, *ks, strict=True)
            return [s + (k1 + (k2 + k3) * 2 + k4) * (h / 6) for s, k1, k2, k3, k4 in terms]

        prey, hunters = ops.repeat(self.steps, step, [b * 0 + 1, d * 0 + 1])
        return prey + hunters


@dataclass(frozen=True)
class Poisson:
    """The loss of a physics-informed network: the mean of (its Laplacian + 1) squared."""

    network: Mlp
    output_shape = None

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.network.input_shape

    @property
    def activation(self) -> str:
        return self.network.activation

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return self.network.draw_input(rng, rows)

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        return self.network.draw_weights(rng)

    def forward(self, ops: Ops, weights: Mapping[str, Any], x: Any) -> Any:
        laplacian = ops.laplacian(
            lambda x: self.network.forward(ops, weights, x), x, self.input_shape[0]
        )
        residual = laplacian + 1
        return ops.mean(residual * residual)


def laplacian_in_reverse(
    ops: Ops, gradient: Callable[[Any, Any], Any], function: Function, x: Any, axes: int
) -> Any:
    """From `gradient(y, x)`, that of the sum of `y`, for the sides that record as they go."""
    slopes = gradient(function(x), x)
    return reduce(add, (ops.column(gradient(ops.column(slopes, i), x), i) for i in range(axes)))
