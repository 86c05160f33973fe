"""Writes a benchmarked model as ONNX, with the nodes that PyTorch's exporter would use."""

import itertools
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .models import ONNX_ACTIVATIONS, Arrays, Function, Model, laplacian_in_reverse

TRAINING_DOMAIN = "ai.onnx.preview.training"


@dataclass(frozen=True)
class _Value:
    ops: "_Ops"
    name: str

    def _binary(self, op: str, other: "_Value | float") -> "_Value":
        ops = self.ops
        return ops.add(op, self, other if isinstance(other, _Value) else ops.constant(other))

    __add__ = partialmethod(_binary, "Add")
    __sub__ = partialmethod(_binary, "Sub")
    __mul__ = partialmethod(_binary, "Mul")


class _Ops:
    def __init__(self, weights: Arrays, dtype: str) -> None:
        self.initializers = dict(weights)
        self.dtype = dtype
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes: list[onnx.NodeProto] = []
        self._values = (_Value(self, f"t{i}") for i in itertools.count())

    def add(self, op: str, *inputs: _Value, **attributes: Any) -> _Value:
        output = next(self._values)
        names = [value.name for value in inputs]
        self.nodes.append(helper.make_node(op, names, [output.name], **attributes))
        return output

    def constant(self, value: float, dtype: str | None = None) -> _Value:
        return self.add(
            "Constant", value=numpy_helper.from_array(np.array(value, dtype or self.dtype))
        )

    def linear(self, x: _Value, weight: _Value, bias: _Value) -> _Value:
        return self.add("Gemm", x, weight, bias, transB=1)

    def activate(self, name: str, x: _Value) -> _Value:
        return x * self.add("Sigmoid", x) if name == "silu" else self.add(ONNX_ACTIVATIONS[name], x)

    def convolve(self, x: _Value, kernel: _Value) -> _Value:
        return self.add("Conv", x, kernel, kernel_shape=[3, 3], pads=[1] * 4)

    def batch_norm(self, x: _Value, scale: _Value, bias: _Value) -> _Value:
        """It keeps running statistics too, which the peers are spared."""
        mean, variance = (_Value(self, f"{scale.name}.{name}") for name in ("mean", "variance"))
        self.initializers[mean.name] = np.zeros_like(self.initializers[scale.name])
        self.initializers[variance.name] = np.ones_like(self.initializers[scale.name])
        y = self.add("BatchNormalization", x, scale, bias, mean, variance, training_mode=1)
        self.nodes[-1].output.extend(next(self._values).name for _ in range(2))
        return y

    def max_pool(self, x: _Value) -> _Value:
        return self.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])

    def flatten(self, x: _Value) -> _Value:
        return self.add("Flatten", x)

    def column(self, x: _Value, index: int) -> _Value:
        return self.add("Gather", x, self.constant(index, "int64"), axis=1)

    def mean(self, x: _Value) -> _Value:
        return self.add("ReduceMean", x, keepdims=0)

    def repeat(self, count: int, step: Function, state: list[_Value]) -> list[_Value]:
        def declare(element: int, *values: _Value) -> list[onnx.ValueInfoProto]:
            return [helper.make_tensor_value_info(value.name, element, None) for value in values]

        starts = [self.constant(count, "int64"), self.constant(True, "bool"), *state]
        outer, self.nodes = self.nodes, []
        trip, condition, *carried = itertools.islice(self._values, len(starts))
        inputs = declare(TensorProto.INT64, trip) + declare(TensorProto.BOOL, condition)
        outputs = declare(TensorProto.BOOL, self.add("Identity", condition))
        outputs += declare(self.element, *step(*carried))
        body = helper.make_graph(
            self.nodes, "trip", inputs + declare(self.element, *carried), outputs
        )
        results = [next(self._values) for _ in state]
        names = ([value.name for value in values] for values in (starts, results))
        self.nodes = [*outer, helper.make_node("Loop", *names, body=body)]
        return results

    def laplacian(self, function: Function, x: _Value, axes: int) -> _Value:
        def gradient(y: _Value, x: _Value) -> _Value:
            return self.add("Gradient", x, domain=TRAINING_DOMAIN, xs=[x.name], y=y.name)

        return laplacian_in_reverse(self, gradient, function, x, axes)


def to_onnx(model: Model, weights: Arrays, dtype: str, batch: int | str) -> bytes:
    ops = _Ops(weights, dtype)
    model.forward(ops, {name: _Value(ops, name) for name in weights}, _Value(ops, "x"))
    ops.nodes[-1].output[0] = "y"
    y_shape = [] if model.output_shape is None else [batch, *model.output_shape]
    graph = helper.make_graph(
        ops.nodes,
        "bench",
        [helper.make_tensor_value_info("x", ops.element, [batch, *model.input_shape])],
        [helper.make_tensor_value_info("y", ops.element, y_shape)],
        [numpy_helper.from_array(value, name) for name, value in ops.initializers.items()],
    )
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid(TRAINING_DOMAIN, 1)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()
