"""The machine's limit: a row's direct arithmetic at the peak rate, or one copy of its data."""

import subprocess
from collections.abc import Iterator
from itertools import pairwise

from ..exported import Exported
from ..models import Activation, Cnn, Mlp, Model, Poisson
from ..timing import Form, Settings
from ..work import Evaluate, Hessian, Row


def _layer_products(model: Model) -> list[float]:
    """The multiplications of one example's forward pass, the first layer's apart."""
    match model:
        case Mlp(widths=widths):
            return [a * b for a, b in pairwise(widths)]
        case Cnn(channels=channels, side=side):
            stages = enumerate(pairwise((1, *channels)))
            return [9 * a * b * (side >> stage) ** 2 for stage, (a, b) in stages]
        case Poisson(network=network):
            # The value, its slope along each axis and its Laplacian go through each layer.
            return [(2 + network.widths[0]) * count for count in _layer_products(network)]
        case Exported(products=products):
            return [0, products]
    return [0]


def _flops(row: Row) -> float:
    first, *others = _layer_products(row.model)
    forward = first + sum(others)
    if isinstance(row.task, Evaluate):
        products = forward
    elif isinstance(row.task, Hessian):
        products = 2 * forward * (1 + row.model.input_shape[0])
    else:
        products = 2 * forward if row.wrt == ["x"] else 3 * forward - first
    return 2 * products * row.batch * (2 if row.dtype == "float64" else 1)


def forms(row: Row, settings: Settings) -> Iterator[Form]:
    """None for a loop of scalars, which is bound by latency."""
    if isinstance(row.model, Activation):
        work = f"--bytes={sum(tensor.nbytes for tensor in row.inputs.values())}"
    elif flops := _flops(row):
        work = f"--flops={flops}"
    else:
        return
    command = [settings.bin / "gradwire-limit-bench", work, f"--threads={settings.threads}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as runner:

        def sample(calls: int) -> float:
            print(calls, file=runner.stdin, flush=True)
            return float(runner.stdout.readline())

        yield Form("all threads", {}, sample)
