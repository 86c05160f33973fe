"""The client of Gradwire, a server that evaluates, differentiates and trains ONNX models."""

from gradwire._calls import Evaluation, Keep, Tape
from gradwire._client import Client
from gradwire._error import Error
from gradwire._export import Exported
from gradwire._local_server import LocalServer
from gradwire._results import (
    Derivative,
    Gradients,
    Graph,
    Hessian,
    Jvp,
    Progress,
    ServerInfo,
    Shapes,
    Tensors,
    TensorSpec,
    TrainResult,
    Version,
    WeightSpec,
)
from gradwire._stream import Stream
from gradwire._train_options import SGD, Adam, Cosine, CrossEntropy, MeanSquaredError

__all__ = [
    "SGD",
    "Adam",
    "Client",
    "Cosine",
    "CrossEntropy",
    "Derivative",
    "Error",
    "Evaluation",
    "Exported",
    "Gradients",
    "Graph",
    "Hessian",
    "Jvp",
    "Keep",
    "LocalServer",
    "MeanSquaredError",
    "Progress",
    "ServerInfo",
    "Shapes",
    "Stream",
    "Tape",
    "TensorSpec",
    "Tensors",
    "TrainResult",
    "Version",
    "WeightSpec",
]
