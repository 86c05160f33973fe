"""MLPs from both of PyTorch's exporters evaluate, differentiate and train as they do there."""

import copy
import functools
from dataclasses import dataclass

import pytest
import torch
from exported import OPTIMIZERS, Served
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

FEATURES, BATCH, STEPS = 13, 6, 20
# ONNX holds attributes in float32, which this survives, as does LeakyReLU's slope.
EPSILON = 2**-17


def mlp(make_activation, **options):
    return nn.Sequential(
        nn.Linear(FEATURES, 37, **options),
        make_activation(),
        nn.Linear(37, 37, **options),
        make_activation(),
        nn.Linear(37, 5, **options),
    )


def normalised_gelu():
    return nn.Sequential(nn.LayerNorm(37, eps=EPSILON), nn.GELU())


def with_layer_norm():
    module = mlp(normalised_gelu)
    for layer in module[1][0], module[3][0]:
        nn.init.uniform_(layer.weight, 0.5, 1.5)
        nn.init.uniform_(layer.bias, -0.5, 0.5)
    return module


def with_equal_parameters():
    """All its biases are zeros, and both its LayerNorm scales are ones."""
    module = mlp(normalised_gelu)
    for layer in module[::2]:
        nn.init.zeros_(layer.bias)
    return module


class Lookalikes(nn.Module):
    """Tensors that are one, and tensors that only start out equal."""

    def __init__(self):
        super().__init__()
        self.shared = nn.Sequential(
            nn.Linear(FEATURES, FEATURES), nn.LayerNorm(FEATURES, eps=EPSILON)
        )
        nn.init.zeros_(self.shared[0].bias)
        self.clone = copy.deepcopy(self.shared)
        self.tied = copy.deepcopy(self.shared)
        self.tied[1].weight = self.clone[1].weight
        self.unscaled = nn.LayerNorm(FEATURES, eps=EPSILON, elementwise_affine=False)
        self.gain = nn.Parameter(torch.ones(FEATURES))
        self.register_buffer("offset", torch.ones(FEATURES))

    def forward(self, x):
        for layer in self.shared, self.clone, self.shared, self.tied:
            x = layer(x).tanh()
        return (self.unscaled(x) * self.gain + self.offset) * torch.ones(FEATURES)


MODULES = {
    "relu": lambda: mlp(nn.ReLU),
    "leaky_relu": lambda: mlp(lambda: nn.LeakyReLU(0.125)),
    "sigmoid": lambda: mlp(nn.Sigmoid),
    "tanh": lambda: mlp(nn.Tanh),
    "softplus": lambda: mlp(nn.Softplus),
    "silu": lambda: mlp(nn.SiLU),
    "gelu": lambda: mlp(nn.GELU),
    "gelu_tanh": lambda: mlp(lambda: nn.GELU("tanh")),
    "no_bias": lambda: mlp(nn.SiLU, bias=False),
    "layer_norm": with_layer_norm,
    "equal_parameters": with_equal_parameters,
}
ALL_MODULES = MODULES | {"lookalikes": Lookalikes}


@dataclass(frozen=True)
class Case:
    module: str
    dynamo: bool
    dtype: torch.dtype = torch.float32
    any_batch: bool = False
    tokens: tuple[int, ...] = ()  # Axes between the batch and the features.
    optimize: bool = True  # The default.

    def __str__(self):
        words = [self.module, "dynamo" if self.dynamo else "torchscript", str(self.dtype)[6:]]
        flags = {"any_batch": self.any_batch, "tokens": self.tokens, "raw": not self.optimize}
        return "-".join(words + [flag for flag, on in flags.items() if on])

    def draw(self, rows=BATCH):
        return torch.randn(rows, *self.tokens, FEATURES, dtype=self.dtype)

    def export_options(self):
        if not self.dynamo:
            axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}}
            return {"dynamo": False} | (axes if self.any_batch else {})
        axes = {"dynamic_shapes": [{0: "N"}]}
        return {"optimize": self.optimize, "verbose": False} | (axes if self.any_batch else {})


def cases_for(dynamo):
    for module in MODULES:
        yield Case(module, dynamo)
        yield Case(module, dynamo, torch.float64, any_batch=True)
    yield Case("silu", dynamo, any_batch=True)
    yield Case("layer_norm", dynamo, any_batch=True, tokens=(3,))
    yield Case("equal_parameters", dynamo, any_batch=True, tokens=(3,))


CASES = [
    *cases_for(dynamo=True),
    *cases_for(dynamo=False),
    Case("equal_parameters", dynamo=True, optimize=False),
    Case("lookalikes", dynamo=True),
]
each_case = pytest.mark.parametrize("case", CASES, ids=str)


@pytest.fixture(scope="module")
def serve(client, tmp_path_factory):
    @functools.cache
    def export(case):
        torch.manual_seed(0)
        module = ALL_MODULES[case.module]().to(case.dtype).eval()
        path = tmp_path_factory.mktemp("export") / "model.onnx"
        torch.onnx.export(module, (case.draw(),), path, **case.export_options())
        return module, path

    def serve(case):
        module, path = export(case)
        torch.manual_seed(1)
        return Served(client, copy.deepcopy(module), path)

    return serve


@each_case
def test_output_and_input_gradient(serve, case):
    served = serve(case)
    for rows in (BATCH, 1, 131) if case.any_batch else (BATCH,):
        served.check_output_and_input_gradient(case.draw(rows))


@each_case
def test_weight_gradients(serve, case):
    serve(case).check_weight_gradients(case.draw())


@each_case
def test_the_parameters_and_nothing_else_train_by_default(serve, case):
    serve(case).check_trainable_set()


@each_case
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_weights_after_training(serve, case, optimizer):
    served = serve(case)
    served.check_training([case.draw() for _ in range(STEPS)], optimizer)
