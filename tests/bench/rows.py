"""The rows of the benchmark."""

import math
import random

from ..peers import zoo
from .exported import Exported
from .models import ACTIVATIONS, Activation, Cnn, LotkaVolterra, Mlp, Poisson
from .work import Evaluate, Gradient, Hessian, Row, Train

SWISH = Activation("silu")
SMALL_MLP = Mlp((32, 64, 64, 10), "relu")
SURROGATE = Mlp((16, 64, 64, 64, 1), "tanh")
RESNET18 = Exported(zoo.RESNET18, (3, 224, 224), (1000,), "relu", products=1.814e9)
SMALL_EVALUATE = Row("Evaluate MLP 32-64-64-10, batch 1", Evaluate(), SMALL_MLP, batch=1, target=2)
RESNET_EVALUATE = Row("Evaluate ResNet-18, 1x3x224x224", Evaluate(), RESNET18, batch=1, target=1.5)


def _minilm(tokens: int) -> Exported:
    layers, width = 6, 384
    products = layers * tokens * width * (12 * width + 2 * tokens)
    return Exported(zoo.MINILM, (tokens,), (width,), "gelu", products)


TARGETS = [
    Row("Adam step, MLP 32-64-64-10, batch 32", Train(steps=256), SMALL_MLP, batch=32, target=2),
    Row(
        "Adam step, MLP 784-256-128-10, batch 64",
        Train(steps=64),
        Mlp((784, 256, 128, 10), "relu"),
        batch=64,
        target=1.8,
    ),
    Row(
        "Adam step, MLP 1024-1024-1024-10, batch 256",
        Train(steps=8),
        Mlp((1024, 1024, 1024, 10), "relu"),
        batch=256,
        target=1.25,
    ),
    Row(
        "Adam step, CNN 16-32, 64x1x28x28", Train(steps=8), Cnn((16, 32), 28), batch=64, target=2.5
    ),
    Row(
        "Adam step, tanh MLP 2-32-32-32-1, Laplacian loss, 1,024 points",
        Train(steps=8),
        Poisson(Mlp((2, 32, 32, 32, 1), "tanh")),
        batch=1024,
        target=5,
    ),
    Row(
        "Adam step, MiniLM-L6, batch 8, 64 tokens",
        Train(steps=2),
        _minilm(tokens=64),
        batch=8,
        target=1.6,
    ),
    Row("Swish forward, 32 Ki values", Evaluate(), SWISH, batch=32 << 10, target=1.5),
    Row("Swish backward, 32 Ki values", Gradient(value=False), SWISH, batch=32 << 10, target=3),
    Row("Swish forward, 16 Mi values", Evaluate(), SWISH, batch=16 << 20, target=2),
    Row("Value and gradient, tanh MLP 16-64-64-64-1", Gradient(), SURROGATE, batch=1, target=5),
    Row("Hessian of the same", Hessian(), SURROGATE, batch=1, target=2.5),
    Row("Gradient through 1,000 RK4 steps", Gradient(), LotkaVolterra(1000), batch=1, target=3),
    SMALL_EVALUATE,
    RESNET_EVALUATE,
    Row("Input gradient, ResNet-18", Gradient(), RESNET18, batch=1, target=2),
    Row(
        "Evaluate MiniLM-L6, 128 tokens",
        Evaluate(),
        _minilm(tokens=128),
        batch=1,
        target=1.3,
    ),
]


def _evaluation(name: str, batch: int, shape: tuple[int, ...], output: tuple[int, ...]) -> Row:
    (network,) = (network for network in zoo.NETWORKS if str(network) == name)
    # The newer exporter unrolls a recurrent layer, for one length of sequence.
    exporter = "torchscript" if name in {"lstm", "gru"} else "dynamo"
    model = Exported(network, shape, output, "", exporter=exporter)
    return Row(f"Evaluate {name}, {'x'.join(map(str, (batch, *shape)))}", Evaluate(), model, batch)


# For the peers that read ONNX.
NETWORKS = [
    _evaluation("mobilenet_v3", 1, (3, 224, 224), (1000,)),
    _evaluation("unet", 1, (3, 128, 128), (3, 128, 128)),
    _evaluation("lstm", 16, (100, 20), (100, 5)),
    _evaluation("gru", 1, (100, 20), (100, 5)),
    _evaluation("distilgpt2", 1, (64,), (64, 50257)),
]

# What a call costs a peer when there is next to nothing to compute.
EMPTY = Row("Empty call", Evaluate(), Activation("relu"), batch=1)


def draw_rows(count: int, seed: int) -> list[Row]:
    """Shapes that nothing was tuned for. A longer draw starts with the rows of a shorter one."""
    rng = random.Random(seed)

    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    tasks = [
        ("Evaluate", Evaluate()),
        ("Input gradient", Gradient()),
        ("Weight gradients", Gradient(weights=True)),
        ("Adam step", Train(steps=8)),
    ]
    rows = []
    for index in range(count):
        title, task = tasks[index % len(tasks)]
        # The peers keep Adam's state in the weights' type, and in float16 its epsilon is 0.
        narrow = "float32" if isinstance(task, Train) else "float16"
        dtype = rng.choice(["float32", "float32", "float64", narrow])
        widths = (*(size(3, 1000) for _ in range(rng.randint(2, 4))), size(2, 100))
        model = Mlp(widths, rng.choice(ACTIVATIONS))
        batch = size(1, 4096)
        name = f"{title}, {dtype} {model}, batch {batch}"
        rows.append(Row(name, task, model, batch, dtype=dtype))
    return rows
