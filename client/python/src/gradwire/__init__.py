"""The client of Gradwire, a server that evaluates, differentiates and trains ONNX models."""

from gradwire._client import Client
from gradwire._error import Error
from gradwire._local_server import LocalServer
from gradwire._results import (
    Gradients,
    Graph,
    Progress,
    ServerInfo,
    Tensors,
    TensorSpec,
    TrainResult,
    Version,
    WeightSpec,
)
from gradwire._train_options import SGD, Adam, Cosine, CrossEntropy, MeanSquaredError

__all__ = [
    "SGD",
    "Adam",
    "Client",
    "Cosine",
    "CrossEntropy",
    "Error",
    "Gradients",
    "Graph",
    "LocalServer",
    "MeanSquaredError",
    "Progress",
    "ServerInfo",
    "TensorSpec",
    "Tensors",
    "TrainResult",
    "Version",
    "WeightSpec",
]
