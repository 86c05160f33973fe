"""JAX: compiled ahead of the call and run on the calling thread. An epoch is one donating scan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..models import Arrays
from ..timing import Form, Settings, sampler
from ..work import Evaluate, Gradient, Row, Train

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)

Prepared = tuple[Arrays, Callable[[], object]]


@dataclass(frozen=True)
class _Ops:
    transposed: bool

    def arrange(self, tensors: dict[str, Any]) -> Arrays:
        """Takes weights from ONNX's layout to this form's, or back."""
        return {
            name: np.array(value.T if self.transposed and name not in ("x", "y") else value)
            for name, value in tensors.items()
        }

    def linear(self, x: jax.Array, weight: jax.Array, bias: jax.Array) -> jax.Array:
        return x @ (weight if self.transposed else weight.T) + bias

    def activate(self, name: str, x: jax.Array) -> jax.Array:
        return jax.nn.gelu(x, approximate=False) if name == "gelu" else getattr(jax.nn, name)(x)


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


def _train(row: Row, ops: _Ops) -> Prepared:
    def loss(weights: dict, x: jax.Array, label: jax.Array) -> jax.Array:
        log_odds = jax.nn.log_softmax(row.model.forward(ops, weights, x))
        return -jnp.take_along_axis(log_odds, label[:, None], axis=1).mean()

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
    x, label = row.inputs["x"], row.inputs["label"].astype(np.int32)
    batches = tuple(jnp.array(a.reshape(row.steps, row.batch, *a.shape[1:])) for a in (x, label))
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
    prepare = {Evaluate: _evaluate, Gradient: _gradient, Train: _train}[type(row.task)]
    for name, transposed in [("jit", False), ("jit, weights transposed", True)]:
        results, call = prepare(row, _Ops(transposed))
        yield Form(name, results, sampler(call), row.steps)
