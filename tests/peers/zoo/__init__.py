"""Real networks, for `make peers` and `make bench`, with their exports kept on disk.

PyTorch is imported only to build one, so that a side of the benchmark which reads an export
does not load it.
"""

import importlib
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

FOLDER = Path(os.environ.get("GRADWIRE_MODELS", Path(__file__).parents[3] / "build/models"))
EXPORTERS = ("dynamo", "torchscript")

Sizes = Mapping[str, int]


@dataclass(frozen=True)
class Input:
    """Normal float32 numbers, or token ids if it has a vocabulary. A named axis is open."""

    shape: tuple[int | str, ...]
    vocabulary: int = 0

    def draw(self, rng: np.random.Generator, sizes: Sizes) -> np.ndarray:
        shape = [sizes.get(axis, axis) for axis in self.shape]
        if not self.vocabulary:
            return rng.standard_normal(shape, np.float32)
        ids = rng.integers(1, self.vocabulary, shape)
        ids[1:, -shape[-1] // 4 :] = 0  # Padding, so that masks have something to hide.
        return ids

    @property
    def open_axes(self) -> dict[int, str]:
        return {i: axis for i, axis in enumerate(self.shape) if isinstance(axis, str)}


@dataclass(frozen=True)
class Network:
    """A module from its inputs to one tensor, `y`."""

    builder: str  # A function of this package, as "module.function".
    inputs: dict[str, Input] = field(hash=False)
    sizes: tuple[Sizes, ...] = field(hash=False)  # Of the open axes. It is exported at the first.

    def __str__(self) -> str:
        return self.builder.partition(".")[2]

    def build(self) -> "torch.nn.Module":
        import torch

        module = importlib.import_module(f".{self.builder.partition('.')[0]}", __name__)
        builder: Callable[[], torch.nn.Module] = getattr(module, str(self))
        torch.manual_seed(0)
        return builder().eval()

    def draw(self, rng: np.random.Generator, sizes: Sizes) -> dict[str, np.ndarray]:
        return {name: given.draw(rng, sizes) for name, given in self.inputs.items()}

    def export(self, exporter: str) -> Path:
        """With the exporter's defaults. Delete the folder after changing a network."""
        folder = FOLDER / f"{self}-{exporter}"
        if not folder.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=FOLDER) as unfinished:
                self._write(Path(unfinished, "model.onnx"), exporter)
                Path(unfinished).rename(folder)
        return folder / "model.onnx"

    def _write(self, path: Path, exporter: str) -> None:
        import torch

        example = self.draw(np.random.default_rng(0), self.sizes[0])
        axes = {name: given.open_axes for name, given in self.inputs.items()}
        dynamo = exporter == "dynamo"
        torch.onnx.export(
            self.build(),
            tuple(map(torch.from_numpy, example.values())),
            path,
            input_names=list(example),
            output_names=["y"],
            dynamo=dynamo,
            verbose=False,
            **({"dynamic_shapes": list(axes.values())} if dynamo else {"dynamic_axes": axes}),
        )


def _network(builder: str, axes: str, *sizes: tuple[int, ...], **inputs: Input) -> Network:
    return Network(builder, inputs, tuple(dict(zip(axes, size, strict=True)) for size in sizes))


def _images(builder: str, *sizes: tuple[int, int, int]) -> Network:
    return _network(builder, "NHW", *sizes, x=Input(("N", 3, "H", "W")))


def _text(builder: str, vocabulary: int) -> Network:
    return _network(builder, "NT", (2, 12), (1, 37), x=Input(("N", "T"), vocabulary))


def _series(builder: str) -> Network:
    return _network(builder, "NT", (3, 7), (1, 40), x=Input(("N", "T", 20)))


RESNET18 = _images("vision.resnet18", (2, 96, 80), (1, 224, 224))
MINILM = _text("transformer.minilm", 30522)

NETWORKS = [
    RESNET18,
    _images("vision.mobilenet_v3", (2, 96, 80), (1, 224, 224)),
    _images("vision.unet", (2, 32, 48), (1, 72, 40)),
    _network("vision.video_net", "NT", (2, 6), (1, 9), x=Input(("N", 3, "T", 20, 24))),
    _images("vision.spatial_transformer", (2, 20, 24), (1, 33, 17)),
    _series("recurrent.lstm"),
    _series("recurrent.gru"),
    MINILM,
    _text("transformer.distilbert", 30522),
    _text("transformer.distilgpt2", 50257),
    _text("transformer.llama", 1000),
    _network("transformer.vit", "N", (2,), (1,), x=Input(("N", 3, 224, 224))),
    _network("transformer.swin", "N", (2,), (3,), x=Input(("N", 3, 64, 64))),
    _images("transformer.convnext", (2, 64, 96), (1, 100, 76)),
    _network("transformer.wav2vec2", "NT", (2, 2000), (1, 3333), x=Input(("N", "T"))),
    _network(
        "transformer.whisper_tiny",
        "NT",
        (2, 5),
        (1, 9),
        x=Input(("N", 80, 3000)),
        prefix=Input(("N", "T"), 51865),
    ),
    _network(
        "transformer.t5_small",
        "NTU",
        (2, 12, 5),
        (1, 37, 9),
        x=Input(("N", "T"), 32128),
        prefix=Input(("N", "U"), 32128),
    ),
]
