"""JAX, compiled ahead of the call, and PyTorch's eager mode. Each loads in its own process."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np

from ..models import Arrays
from ..turns import Prepared
from .problems import Problem, Tensor

Objective = Callable[..., Tensor]


def _given(inputs: Arrays, convert: Callable[[np.ndarray], Tensor]) -> dict[str, Tensor]:
    """A count is a Python int."""
    return {
        name: int(value) if value.ndim == 0 and value.dtype.kind == "i" else convert(value)
        for name, value in inputs.items()
    }


def jax_call(problem: Problem, objective: Objective, inputs: Arrays) -> Prepared:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    peer = SimpleNamespace(
        xp=jnp,
        logsumexp=jax.nn.logsumexp,
        minimum=jnp.min,
        repeat=lambda count, step, y: jax.lax.fori_loop(0, count, lambda _, y: step(y), y),
    )
    given = _given(inputs, jnp.asarray)
    tensors = {name: value for name, value in given.items() if not isinstance(value, int)}

    def answer(*values: jax.Array) -> dict[str, jax.Array]:
        def function(variables: dict[str, jax.Array]) -> jax.Array:
            return objective(peer, *(arguments | variables).values())

        arguments = given | dict(zip(tensors, values, strict=True))
        variables = {name: arguments[name] for name in problem.wrt}
        if problem.newton:
            ones = jax.tree.map(jnp.ones_like, variables)
            slope, curvature = jax.tree.leaves(jax.jvp(jax.grad(function), [variables], [ones]))
            return {"step": slope / curvature}
        y, gradients = jax.value_and_grad(function)(variables)
        return {"y": y, **gradients}

    call = partial(jax.jit(answer).lower(*tensors.values()).compile(), *tensors.values())
    results = call()
    first = next(iter(results))
    return jax.tree.map(np.array, results), lambda: call()[first].block_until_ready()


def torch_call(problem: Problem, objective: Objective, inputs: Arrays) -> Prepared:
    import torch

    def repeat(count: int, step: Objective, y: torch.Tensor) -> torch.Tensor:
        for _ in range(count):
            y = step(y)
        return y

    torch.set_flush_denormal(True)  # As XLA does.
    peer = SimpleNamespace(
        xp=torch,
        logsumexp=torch.logsumexp,
        minimum=lambda x, axis: x.min(axis).values,
        repeat=repeat,
    )
    given = _given(inputs, torch.tensor)
    variables = [given[name].requires_grad_() for name in problem.wrt]

    def call() -> dict[str, torch.Tensor]:
        y = objective(peer, *given.values())
        gradients = torch.autograd.grad(y, variables, create_graph=problem.newton)
        if problem.newton:
            return {"step": gradients[0] / torch.autograd.grad(gradients[0].sum(), variables)[0]}
        return {"y": y, **dict(zip(problem.wrt, gradients, strict=True))}

    return {name: value.detach().numpy() for name, value in call().items()}, call
