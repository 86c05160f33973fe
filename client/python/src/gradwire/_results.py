"""What calls return."""

from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import numpy as np

from gradwire import _proto as pb
from gradwire._tensors import DTYPES, Array


class Tensors(dict[str, Array]):
    """Arrays by name, from the graph's version `version`."""

    version: int


class Gradients(Tensors):
    """Derivatives by the names in `wrt`. `value` is that of the tensor differentiated."""

    value: Array


class Hessian(dict[tuple[str, str], Array]):
    """Blocks by pairs of the names in `wrt`."""

    value: Array
    version: int


@dataclass(frozen=True)
class Jvp:
    value: Array
    tangent: Array
    version: int


@dataclass(frozen=True)
class Derivative:
    value: Array
    tensor: Array
    """Its shape is that of `value`, followed by that of each of `wrt`."""
    version: int


@dataclass(frozen=True)
class TrainResult:
    version: int
    """The version that the call published."""
    parent_version: int
    """The version that it started from."""
    steps: int
    loss: float
    """The last of `epoch_losses`."""
    epoch_losses: list[float]
    """The mean loss over the rows of each epoch, each row's taken before its step."""


@dataclass(frozen=True)
class Progress:
    steps: int
    total_steps: int
    """What `steps` will be when the data sent so far has been trained on."""
    epoch: int
    """From 0."""
    loss: float
    """The mean over this epoch's rows so far."""
    epoch_end: bool


@dataclass(frozen=True)
class TensorSpec:
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...] | None
    """An open axis is its name, or None if it has none. All of it is None if the rank is open."""
    sparse: bool = False


class Shapes(dict[str, TensorSpec]):
    """The types of outputs by name, from the graph's version `version`."""

    version: int


@dataclass(frozen=True)
class WeightSpec:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    trainable: bool
    """Whether `train` updates it by default."""


@dataclass(frozen=True)
class Version:
    number: int
    create_time: datetime
    parent_version: int | None
    """The version that it was trained from, or None if it was uploaded."""
    steps: int
    """The optimiser steps taken since the upload that it descends from."""
    loss: float | None


@dataclass(frozen=True)
class Graph:
    name: str
    version: int
    """The version that `inputs`, `outputs` and `weights` describe."""
    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    weights: dict[str, WeightSpec]
    versions: list[Version]
    """Those that the server holds, oldest first."""


@dataclass(frozen=True)
class ServerInfo:
    version: str
    commit: str
    simd_target: str
    devices: list[str]
    device: str
    threads: int
    limits: dict[str, int]


def to_train_result(reply: pb.TrainResponse) -> TrainResult:
    losses = list(reply.epoch_losses)
    return TrainResult(reply.version, reply.parent_version, reply.steps, reply.loss, losses)


def to_progress(report: pb.TrainProgress) -> Progress:
    return Progress(report.steps, report.total_steps, report.epoch, report.loss, report.epoch_end)


def to_version(version: pb.Version) -> Version:
    return Version(
        number=version.number,
        create_time=datetime.fromtimestamp(
            version.create_time.seconds + version.create_time.nanos / 1e9, timezone.utc
        ),
        parent_version=version.parent_version or None,
        steps=version.steps,
        loss=version.loss if version.HasField("loss") else None,
    )


def to_graph(graph: pb.Graph) -> Graph:
    return Graph(
        name=graph.name,
        version=graph.version,
        inputs={spec.name: _to_tensor_spec(spec) for spec in graph.inputs},
        outputs={spec.name: _to_tensor_spec(spec) for spec in graph.outputs},
        weights={
            spec.name: WeightSpec(DTYPES[spec.dtype], tuple(spec.shape), spec.trainable)
            for spec in graph.weights
        },
        versions=[to_version(version) for version in graph.versions],
    )


def to_shapes(reply: pb.InferShapesResponse) -> Shapes:
    shapes = Shapes({spec.name: _to_tensor_spec(spec) for spec in reply.outputs})
    shapes.version = reply.version
    return shapes


def to_server_info(info: pb.ServerInfo) -> ServerInfo:
    return ServerInfo(
        version=info.version,
        commit=info.commit,
        simd_target=info.simd_target,
        devices=list(info.devices),
        device=info.device,
        threads=info.threads,
        limits={f.name: getattr(info.limits, f.name) for f in info.limits.DESCRIPTOR.fields},
    )


def _to_tensor_spec(spec: pb.TensorSpec) -> TensorSpec:
    shape = tuple(dim.size if dim.HasField("size") else dim.symbol or None for dim in spec.shape)
    return TensorSpec(DTYPES[spec.dtype], None if spec.unknown_rank else shape, spec.sparse)
