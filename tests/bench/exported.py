"""A real network as a benchmarked model: PyTorch runs the module, and the rest its export."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ..peers.zoo import Network
from .models import Arrays


@dataclass(frozen=True)
class Exported:
    network: Network
    input_shape: tuple[int, ...]
    output_shape: tuple[int, ...]
    activation: str
    products: float = 0  # The multiplications for one example, where they have been counted.
    exporter: str = "dynamo"

    def _load(self) -> onnx.ModelProto:
        return onnx.load(self.network.export(self.exporter))

    def _sizes(self, rows: int) -> dict[str, int]:
        shape = (rows, *self.input_shape)
        return {name: shape[axis] for axis, name in self.network.inputs["x"].open_axes.items()}

    def draw_input(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return self.network.draw(rng, self._sizes(rows))["x"]

    def draw_weights(self, rng: np.random.Generator) -> Arrays:
        """Those of the export, less its scalar constants."""
        tensors = {t.name: numpy_helper.to_array(t) for t in self._load().graph.initializer}
        return {name: t for name, t in tensors.items() if t.dtype == np.float32 and t.size > 1}

    def forward(self, ops: Any, weights: Mapping[str, Any], x: Any) -> Any:
        return ops.call_network(self, weights, x)

    def onnx(self, batch: int | str) -> bytes:
        """With fixed shapes if `batch` is a number."""
        model = self._load()
        if isinstance(batch, int):
            del model.graph.value_info[:]
            ends = (*model.graph.input, *model.graph.output)
            for end, shape in zip(ends, (self.input_shape, self.output_shape), strict=True):
                for axis, size in zip(end.type.tensor_type.shape.dim, (batch, *shape), strict=True):
                    axis.dim_value = size
        return model.SerializeToString()
