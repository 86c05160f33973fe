"""Models of one node, for every family of operators."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ..turns import Job


@dataclass(frozen=True)
class Drawn:
    """Uniform numbers, for an input or a weight."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    dtype: str = "float32"
    weight: bool = False

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        if np.dtype(self.dtype).kind != "f":
            return rng.integers(self.low, self.high, self.shape, self.dtype)
        values = rng.random(self.shape, np.float32)
        values *= self.high - self.low
        values += self.low
        return values.astype(self.dtype, copy=False)


def floats(*shape: int, low: float = -2, high: float = 2, dtype: str = "float32") -> Drawn:
    return Drawn(shape, low, high, dtype)


def integers(*shape: int, below: int, dtype: str = "int64") -> Drawn:
    return Drawn(shape, 0, below, dtype)


def weight(*shape: int) -> Drawn:
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    return Drawn(shape, -bound, bound, weight=True)


class Node:
    """`title` starts with the operator. An operand that is not Drawn is a constant, or left out."""

    def __init__(self, title: str, *operands: Any, outputs: int = 1, **attributes: Any) -> None:
        self.title = title
        self._operands = operands
        self._outputs = [f"y{i}" for i in range(outputs)]
        self._attributes = attributes

    @property
    def shape(self) -> str:
        """Of the first operand."""
        return "x".join(map(str, self._operands[0].shape))

    def job(self) -> Job:
        rng = np.random.default_rng(0)
        graph = onnx.GraphProto(name="node")
        names = ["" if given is None else f"x{i}" for i, given in enumerate(self._operands)]
        inputs, weights = {}, {}
        for name, given in zip(names, self._operands, strict=True):
            if isinstance(given, Drawn):
                value = (weights if given.weight else inputs)[name] = given.draw(rng)
                element = helper.np_dtype_to_tensor_dtype(value.dtype)
                graph.input.append(helper.make_tensor_value_info(name, element, value.shape))
            elif name:
                graph.initializer.append(numpy_helper.from_array(np.array(given), name))
        operator = self.title.partition(",")[0]
        graph.node.append(helper.make_node(operator, names, self._outputs, **self._attributes))
        graph.output.extend(map(helper.make_empty_tensor_value_info, self._outputs))
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 23)])
        model = onnx.shape_inference.infer_shapes(model)
        # Weights are inputs until here, since inference copies the model several times.
        kept = [each for each in model.graph.input if each.name in inputs]
        del model.graph.input[:]
        model.graph.input.extend(kept)
        for name, value in weights.items():
            model.graph.initializer.append(numpy_helper.from_array(value, name))
        return Job(f"{self.title}, {self.shape}", model.SerializeToString(), inputs)


def _elementwise(n: int) -> Iterator[Node]:
    x = floats(128 * n, 1024)
    positive = replace(x, low=0.1)
    for operator in "Exp", "Sin", "Erf", "Tanh", "Gelu", "Softplus", "Relu":
        yield Node(operator, x)
    yield Node("Log", positive)
    yield Node("Atan", x)
    yield Node("Exp, float64", replace(x, dtype="float64"))
    yield Node("Pow", positive, x)
    yield Node("Add, a row", x, floats(1024))
    yield Node("Div, a column", x, floats(128 * n, 1, low=1))
    yield Node("Mul, rows of 3", floats(40_000 * n, 3), floats(3))
    yield Node("Sub, all pairs", floats(128 * n, 1, 8), floats(1, 128, 8))
    yield Node("Greater", x, x)
    yield Node("Where", integers(*x.shape, below=2, dtype="bool"), x, x)
    yield Node("BitwiseXor", *[integers(*x.shape, below=1 << 30, dtype="int32")] * 2)
    yield Node("Mod, int64", integers(*x.shape, below=1 << 30), 1000)
    yield Node("Cast, to float16", x, to=TensorProto.FLOAT16)
    yield Node("Cast, to int64", x, to=TensorProto.INT64)
    yield Node(
        "Cast, from uint8", integers(*x.shape, below=256, dtype="uint8"), to=TensorProto.FLOAT
    )
    yield Node("QuantizeLinear", x, np.float32(1 / 64), np.int8(0))


def _reductions(n: int) -> Iterator[Node]:
    x, images = floats(128 * n, 1024), floats(2 * n, 64, 32, 32)
    yield Node("ReduceSum, all", replace(x, low=0))
    yield Node("ReduceSum, first axis", x, [0])
    yield Node("ReduceSum, middle axis", floats(32 * n, 64, 64), [1])
    yield Node("ReduceSum, last axis", x, [1])
    yield Node("ReduceSum, rows of 4", floats(32768 * n, 4), [1])
    yield Node("ReduceMax, first axis", x, [0])
    yield Node("ReduceMax, last axis", x, [1])
    yield Node("ReduceLogSumExp", x, [1])
    yield Node("ArgMax, first axis", x, axis=0)
    yield Node("ArgMax, last axis", x, axis=1)
    yield Node("CumSum, first axis", x, 0)
    yield Node("CumSum, last axis", floats(128, 1024 * n), 1)
    yield Node("Softmax, last axis", x)
    yield Node("Softmax, rows of 10", floats(12800 * n, 10))
    yield Node("LogSoftmax, channels", images, axis=1)
    yield Node("LayerNormalization", x, weight(1024), weight(1024))
    yield Node("RMSNormalization", x, weight(1024))
    yield Node("GroupNormalization", images, weight(64), weight(64), num_groups=8)
    yield Node("InstanceNormalization", images, weight(64), weight(64))
    yield Node("BatchNormalization", images, *[replace(weight(64), low=0.5)] * 4)
    yield Node("SoftmaxCrossEntropyLoss", x, integers(128 * n, below=1024))


def _movement(n: int) -> Iterator[Node]:
    rows = 128 * n
    x, images = floats(rows, 1024), floats(2 * n, 64, 32, 32)
    yield Node("Transpose, matrix", x)
    yield Node("Transpose, to channels last", images, perm=[0, 2, 3, 1])
    yield Node("Transpose, from 3 channels last", floats(n, 224, 224, 3), perm=[0, 3, 1, 2])
    yield Node("Transpose, heads", floats(2 * n, 128, 8, 64), perm=[0, 2, 1, 3])
    yield Node("Concat, last axis", x, x, axis=1)
    yield Node("Split, last axis", x, outputs=2, axis=1, num_outputs=2)
    yield Node("Slice, every other column", x, [0], [1024], [1], [2])
    yield Node("Tile", floats(rows, 256), [1, 4])
    yield Node("Pad, zeros", images, [0, 0, 1, 1] * 2)
    yield Node("Pad, reflected", images, [0, 0, 1, 1] * 2, mode="reflect")
    yield Node("DepthToSpace", images, blocksize=2)
    yield Node("Trilu", floats(8 * n, 128, 128))
    yield Node("OneHot", integers(rows, below=1024), 1024, np.float32([0, 1]))
    yield Node("Gather, rows", x, integers(rows, below=rows))
    yield Node("Gather, columns", x, integers(1024, below=1024), axis=1)
    yield Node("GatherElements", x, integers(rows, 1024, below=1024), axis=1)
    yield Node("GatherND", floats(rows, 64, 16), integers(8192 * n, 2, below=64))
    places = integers(rows, 1024, below=1024)
    yield Node("ScatterElements, add", x, places, x, axis=1, reduction="add")
    # No two updates share a place, as ONNX Runtime's threads would race for it.
    order = np.random.default_rng(0).permutation(2048 * n)[:, None]
    yield Node(
        "ScatterND, add rows", floats(2048 * n, 64), order, floats(2048 * n, 64), reduction="add"
    )
    yield Node("TopK, 10", floats(16, 8192 * n), [10], outputs=2)
    yield Node("TopK, all", floats(4, 4096 * n), [4096 * n], outputs=2)
    yield Node("NonZero", integers(rows, 1024, below=2, dtype="bool"))
    yield Node("Unique", integers(16384 * n, below=4096 * n))


def _images(n: int) -> Iterator[Node]:
    x, window = floats(2 * n, 64, 32, 32), {"kernel_shape": [3, 3], "pads": [1] * 4}
    for mode in "nearest", "linear":
        yield Node(
            f"Resize, {mode}", floats(n, 32, 32, 32), None, np.float32([1, 1, 2, 2]), mode=mode
        )
    yield Node("GridSample", floats(n, 16, 64, 64), floats(n, 64, 64, 2, low=-1, high=1))
    yield Node("MaxPool, 3x3, stride 2", x, strides=[2, 2], **window)
    yield Node("AveragePool, 3x3", x, **window)
    yield Node("GlobalAveragePool", x)
    yield Node("Conv, 1-D", floats(1, 64, 1000 * n), weight(64, 64, 5), pads=[2, 2])
    yield Node("Conv, 1x1", x, weight(64, 64, 1, 1))
    yield Node("Conv, 3x3", floats(n, 32, 32, 32), weight(32, 32, 3, 3), **window)
    yield Node("Conv, depthwise", x, weight(64, 1, 3, 3), group=64, **window)
    yield Node("Conv, 8 groups", x, weight(64, 8, 3, 3), group=8, **window)
    yield Node("Conv, 3-D", floats(n, 8, 16, 16, 16), weight(16, 8, 3, 3, 3))
    yield Node("ConvTranspose", floats(n, 32, 32, 32), weight(32, 16, 4, 4), strides=[2, 2])


def _products(n: int) -> Iterator[Node]:
    heads = floats(n, 8, 128, 64)
    yield Node("MatMul, batched", *[floats(16 * n, 64, 64)] * 2)
    yield Node("MatMul, batched 4x4", *[floats(4096 * n, 4, 4)] * 2)
    yield Node("MatMul, by a vector", floats(128 * n, 1024), floats(1024))
    yield Node(
        "MatMul, float64", floats(64 * n, 256, dtype="float64"), floats(256, 256, dtype="float64")
    )
    yield Node("Einsum, bhqd,bhkd->bhqk", heads, heads, equation="bhqd,bhkd->bhqk")
    yield Node("Einsum, ij,ij->i", *[floats(2048 * n, 64)] * 2, equation="ij,ij->i")
    yield Node("Det", floats(256 * n, 8, 8))
    yield Node("Attention, causal", heads, heads, heads, is_causal=1)
    for operator, gates in ("LSTM", 4), ("GRU", 3):
        matrix = replace(weight(1, gates * 64, 64), low=-0.1, high=0.1)
        yield Node(operator, floats(20 * n, 8, 64), matrix, matrix, hidden_size=64)
    yield Node("DFT", floats(16 * n, 1024, 2))
    yield Node("STFT", floats(1, 16000 * n, 1), 128, None, 512)
    # Of 7 bits, since ONNX Runtime's sums saturate without VNNI.
    codes = replace(integers(256, 256, below=64, dtype="int8"), weight=True)
    yield Node("MatMulInteger", integers(64 * n, 256, below=128, dtype="uint8"), codes)


def nodes(n: int) -> list[Node]:
    """The work of each is `n` times that at 1, but for a logarithm in sorts and transforms."""
    families = _elementwise, _reductions, _movement, _images, _products
    return [node for family in families for node in family(n)]
