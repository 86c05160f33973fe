"""PyTorch: eager, traced to plain operators so that autograd costs nothing, and compiled."""

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.optim.adam import adam

from ...peers.zoo.parameters import Source, as_exported, find_sources
from ..exported import Exported
from ..models import Arrays, LotkaVolterra, laplacian_in_reverse
from ..timing import Form, Settings, sampler
from ..work import Evaluate, Gradient, Hessian, Row, Train

Function = Callable[..., tuple[torch.Tensor, ...]]
Transform = Callable[[Function, list[torch.Tensor]], Function]
Prepared = tuple[Arrays, Callable[[], object]]


@cache
def _module(model: Exported) -> tuple[torch.nn.Module, dict[str, Source]]:
    module = as_exported(model.network.build(), "dynamo")
    return module, find_sources(module, model.draw_weights(None))


class _Ops:
    linear = staticmethod(functional.linear)
    convolve = staticmethod(partial(functional.conv2d, padding=1))
    max_pool = staticmethod(partial(functional.max_pool2d, kernel_size=2))
    flatten = staticmethod(partial(torch.flatten, start_dim=1))

    @staticmethod
    def batch_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.batch_norm(x, None, None, scale, bias, training=True)

    @staticmethod
    def call_network(model: Exported, weights: dict, x: torch.Tensor) -> torch.Tensor:
        module, sources = _module(model)
        # The only arrangement in these networks is a transposition, which undoes itself.
        parameters = {s.parameters[0]: s.arrange(weights[name]) for name, s in sources.items()}
        return torch.func.functional_call(module, parameters, x)

    @staticmethod
    def activate(name: str, x: torch.Tensor) -> torch.Tensor:
        return getattr(functional, name)(x)

    mean = staticmethod(torch.mean)

    @staticmethod
    def column(x: torch.Tensor, index: int) -> torch.Tensor:
        return x[:, index]

    @staticmethod
    def repeat(count: int, step: Function, state: list[torch.Tensor]) -> list[torch.Tensor]:
        for _ in range(count):
            state = list(step(*state))
        return state

    @classmethod
    def laplacian(cls, function: Function, x: torch.Tensor, axes: int) -> torch.Tensor:
        def gradient(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

        return laplacian_in_reverse(cls, gradient, function, x.detach().requires_grad_(), axes)


def _eager(function: Function, args: list[torch.Tensor]) -> Function:
    return function


def _traced(function: Function, args: list[torch.Tensor]) -> Function:
    # A transformer asks whether its mask hides anything, and every batch gives the same answer.
    module = make_fx(function, _error_on_data_dependent_ops=False)(*args)
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.detach.default):
        node.replace_all_uses_with(node.args[0])
    module.graph.eliminate_dead_code()
    module.recompile()
    return module.forward


def _compiled(function: Function, args: list[torch.Tensor]) -> Function:
    options = {"cpp_wrapper": True, "freezing": not torch.is_grad_enabled()}
    return torch.compile(_traced(function, args), fullgraph=True, dynamic=False, options=options)


def _tensors(arrays: Arrays) -> dict[str, torch.Tensor]:
    """Images and kernels have their channels last."""
    layouts = {4: torch.channels_last}
    return {
        name: torch.tensor(value).to(memory_format=layouts.get(value.ndim, torch.preserve_format))
        for name, value in arrays.items()
    }


def _arrays(names: list[str], tensors: Iterator[torch.Tensor]) -> Arrays:
    return {name: t.detach().numpy().copy() for name, t in zip(names, tensors, strict=True)}


def _evaluate(row: Row, transform: Transform) -> Prepared:
    weights, x = _tensors(row.weights), _tensors(row.inputs)["x"]
    call = partial(transform(lambda x: (row.model.forward(_Ops, weights, x),), [x]), x)
    return _arrays(["y"], call()), call


def _differentiation(row: Row, names: list[str]) -> Function:
    """From the tensors of these names to `y`, or Train's loss, and the gradients."""

    def differentiate(*values: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tensors = dict(zip(names, values, strict=True))
        tensors |= {name: tensors[name].detach().requires_grad_() for name in wrt}
        y = row.model.forward(_Ops, tensors, tensors["x"])
        if "label" in tensors:
            y = functional.cross_entropy(y, tensors["label"])
        variables = [tensors[name] for name in wrt]
        cotangent = tensors.get("cotangent")
        gradients = torch.autograd.grad(y, variables, cotangent, materialize_grads=True)
        return (y, *gradients) if with_value else gradients

    wrt = row.wrt
    with_value = isinstance(row.task, Train) or row.task.value
    return differentiate


def _gradient(row: Row, transform: Transform) -> Prepared:
    tensors = _tensors(row.weights | row.inputs)
    args = list(tensors.values())
    call = partial(transform(_differentiation(row, list(tensors)), args), *args)
    return _arrays((["y"] if row.task.value else []) + row.wrt, call()), call


def _hessian(row: Row, transform: Transform) -> Prepared:
    hessian = torch.func.hessian(partial(row.model.forward, _Ops, _tensors(row.weights)))
    x = torch.tensor(row.inputs["x"])
    call = partial(transform(lambda x: (hessian(x),), [x]), x)
    return _arrays(["x,x"], call()), call


def _train(row: Row, transform: Transform) -> Prepared:
    weights = list(_tensors(row.weights).values())
    columns = (tensor.split(row.batch) for tensor in _tensors(row.inputs).values())
    batches = list(zip(*columns, strict=True))
    names = [*row.weights, *row.inputs]
    differentiate = transform(_differentiation(row, names), [*weights, *batches[0]])
    update = partial(
        adam,
        params=weights,
        exp_avgs=[torch.zeros_like(weight) for weight in weights],
        exp_avg_sqs=[torch.zeros_like(weight) for weight in weights],
        max_exp_avg_sqs=[],
        state_steps=[torch.zeros(()) for _ in weights],
        fused=True,
        **{"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0},
        amsgrad=False,
        maximize=False,
    )
    upcoming = itertools.cycle(batches)

    def step() -> None:
        _, *gradients = differentiate(*weights, *next(upcoming))
        update(grads=gradients)

    for _ in batches:
        step()
    return _arrays(row.wrt, weights), step


def forms(row: Row, settings: Settings) -> Iterator[Form]:
    # Adam's moments decay into denormals, which XLA flushes too. New threads inherit this.
    torch.set_flush_denormal(True)
    torch.set_num_threads(settings.threads)
    if isinstance(row.model, Exported):
        _module(row.model)  # Not while tracing.
    # Without gradients, the compiler may pack the weights ahead.
    in_mode = torch.no_grad() if isinstance(row.task, Evaluate) else torch.enable_grad()
    tasks = {Evaluate: _evaluate, Gradient: _gradient, Hessian: _hessian, Train: _train}
    for name, transform in [("eager", _eager), ("traced", _traced), ("compiled", _compiled)]:
        results, call = in_mode(tasks[type(row.task)])(row, transform)
        yield Form(name, results, in_mode(sampler(call)))
        if isinstance(row.model, LotkaVolterra):  # A trace would hold all 150,000 operations.
            return
