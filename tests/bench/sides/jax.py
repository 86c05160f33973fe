"""JAX: compiled ahead of the call and run on the calling thread. An epoch is one donating scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..exported import Exported
from ..models import Arrays, Cnn, Function, LotkaVolterra, Poisson
from ..rows import EMPTY
from ..timing import Form, Settings, sampler
from ..work import Evaluate, Gradient, Hessian, Row, Train

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

Prepared = tuple[Arrays, Callable[[], object]]


@dataclass(frozen=True)
class _Ops:
    transposed: bool
    # Where a model has a choice: an unrolled scan, a Laplacian in forward mode alone, and pooling
    # as a reduction over reshaped images.
    variant: bool = False

    def arrange(self, tensors: dict[str, Any]) -> Arrays:
        """Takes weights from ONNX's layout to this form's, or back."""
        return {
            name: np.array(value.T if self.transposed and name.startswith("w") else value)
            for name, value in tensors.items()
        }

    def linear(self, x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
        return x @ (weight if self.transposed else weight.T) + bias

    def activate(self, name: str, x: jax.Array) -> jax.Array:
        return jax.nn.gelu(x, approximate=False) if name == "gelu" else getattr(jax.nn, name)(x)

    def convolve(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        """Images have their channels last, but for the grey input."""
        x = x.reshape(*x.shape[:1], *x.shape[2:], 1) if kernel.shape[1] == 1 else x
        layouts = ("NHWC", "OIHW", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)

    def batch_norm(self, x: jax.Array, scale: jax.Array, bias: jax.Array) -> jax.Array:
        return jax.nn.standardize(x, (0, 1, 2), epsilon=1e-5) * scale + bias

    def max_pool(self, x: jax.Array) -> jax.Array:
        rows, height, width, channels = x.shape
        if self.variant:
            return x.reshape(rows, height // 2, 2, width // 2, 2, channels).max((2, 4))
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")

    def flatten(self, x: jax.Array) -> jax.Array:
        return x.transpose(0, 3, 1, 2).reshape(len(x), -1)

    def column(self, x: jax.Array, index: int) -> jax.Array:
        return x[:, index]

    def mean(self, x: jax.Array) -> jax.Array:
        return x.mean()

    def repeat(self, count: int, step: Function, state: list[jax.Array]) -> list[jax.Array]:
        unroll = 8 if self.variant else 1
        return jax.lax.scan(lambda s, _: (step(*s), None), state, length=count, unroll=unroll)[0]

    def laplacian(self, function: Function, x: jax.Array, axes: int) -> jax.Array:
        def along(f: Function, axis: int) -> Function:
            return lambda x: jax.jvp(f, (x,), (jnp.zeros_like(x).at[:, axis].set(1),))[1]

        if self.variant:
            return sum(along(along(function, i), i)(x)[:, 0] for i in range(axes))
        slopes = jax.grad(lambda x: function(x).sum())
        return sum(along(slopes, i)(x)[:, i] for i in range(axes))


def _compile(function: Callable[..., tuple], names: list[str], ops: _Ops, *args: Any) -> Prepared:
    args = jax.device_put(args)
    compiled = jax.jit(function).lower(*args).compile()
    results = ops.arrange(dict(zip(names, compiled(*args), strict=True)))
    return results, lambda: compiled(*args)[-1].block_until_ready()


def _evaluate(row: Row, ops: _Ops) -> Prepared:
    weights = ops.arrange(row.weights)
    return _compile(lambda x: (row.model.forward(ops, weights, x),), ["y"], ops, row.inputs["x"])


def _gradient(row: Row, ops: _Ops) -> Prepared:
    # Weights that are not differentiated are compiled in.
    weights = ops.arrange(row.weights)
    given = row.inputs | {name: weights[name] for name in row.wrt if name in weights}
    names = (["y"] if row.task.value else []) + row.wrt

    def differentiate(*values: jax.Array) -> tuple:
        tensors = weights | dict(zip(given, values, strict=True))

        def forward(wrt: dict[str, jax.Array]) -> jax.Array:
            return row.model.forward(ops, tensors | wrt, (tensors | wrt)["x"])

        y, pull_back = jax.vjp(forward, {name: tensors[name] for name in row.wrt})
        results = pull_back(tensors.get("cotangent", jnp.ones_like(y)))[0] | {"y": y}
        return tuple(results[name] for name in names)

    return _compile(differentiate, names, ops, *given.values())


def _hessian(row: Row, ops: _Ops) -> Prepared:
    hessian = jax.hessian(partial(row.model.forward, ops, ops.arrange(row.weights)))
    return _compile(lambda x: (hessian(x),), ["x,x"], ops, row.inputs["x"])


def _train(row: Row, ops: _Ops) -> Prepared:
    def loss(weights: dict, x: jax.Array, label: jax.Array | None = None) -> jax.Array:
        y = row.model.forward(ops, weights, x)
        if label is None:
            return y
        return -jnp.take_along_axis(jax.nn.log_softmax(y), label[:, None], axis=1).mean()

    def adam_step(state: tuple, batch: tuple) -> tuple:
        weights, means, squares, step = state
        value, gradients = jax.value_and_grad(loss)(weights, *batch)
        step += 1
        rate = (1e-3 / (1 - 0.9**step)).astype(row.dtype)
        unbias = ((1 - 0.999**step) ** -0.5).astype(row.dtype)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
        weights = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) * unbias + 1e-8), weights, means, squares
        )
        return (weights, means, squares, step), value

    epoch = jax.jit(partial(jax.lax.scan, adam_step), donate_argnums=0)
    data = [a.astype(np.int32) if name == "label" else a for name, a in row.inputs.items()]
    batches = tuple(jnp.array(a.reshape(row.steps, row.batch, *a.shape[1:])) for a in data)
    weights = jax.tree.map(jnp.array, ops.arrange(row.weights))
    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = (weights, *moments, jnp.zeros((), jnp.float64))

    def call() -> None:
        nonlocal state
        state, losses = epoch(state, batches)
        losses.block_until_ready()

    call()
    return ops.arrange(state[0]), call


def forms(row: Row, settings: Settings) -> Iterator[Form]:
    """XLA takes its thread count from the process's affinity."""
    if isinstance(row.model, Exported):
        return
    tasks = {Evaluate: _evaluate, Gradient: _gradient, Hessian: _hessian, Train: _train}
    choices = {"jit": _Ops(False), "jit, weights transposed": _Ops(True)}
    if row == EMPTY or isinstance(row.model, Cnn | LotkaVolterra | Poisson):
        choices["jit, other formulation"] = _Ops(True, variant=True)
    for name, ops in choices.items():
        results, call = tasks[type(row.task)](row, ops)
        yield Form(name, results, sampler(call), row.steps)
