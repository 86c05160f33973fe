"""The benchmarked models. Each is written once, against operations that every side supplies."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import onnx
from onnx import helper, numpy_helper

Arrays = dict[str, np.ndarray]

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


class Model(Protocol):
    """A function from `x` to `y`. Shapes leave out the batch axis."""

    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def output_shape(self) -> tuple[int, ...]: ...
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


class _OnnxOps:
    """Writes the nodes that PyTorch's exporter would. Its values are tensor names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def _add(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def linear(self, x: str, weight: str, bias: str) -> str:
        return self._add("Gemm", x, weight, bias, transB=1)

    def activate(self, name: str, x: str) -> str:
        if name == "silu":
            return self._add("Mul", x, self._add("Sigmoid", x))
        return self._add(ONNX_ACTIVATIONS[name], x)


def to_onnx(model: Model, weights: Arrays, dtype: str, batch: int | str) -> bytes:
    ops = _OnnxOps()
    model.forward(ops, {name: name for name in weights}, "x")
    ops.nodes[-1].output[0] = "y"
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        ops.nodes,
        "bench",
        [helper.make_tensor_value_info("x", element, [batch, *model.input_shape])],
        [helper.make_tensor_value_info("y", element, [batch, *model.output_shape])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 20)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
