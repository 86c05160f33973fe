"""A 5-7-3 tanh network as an ONNX model, with data and its derivatives in float64 NumPy."""

import numpy as np
from support import model, normal, onnx_type

import gradwire

CROSS_ENTROPY = gradwire.CrossEntropy("y", "label")
SQUARED_ERROR = gradwire.MeanSquaredError("y", "target")
OWN_LOSS = "mean_square"
STEP = {"loss": CROSS_ENTROPY, "optimizer": gradwire.SGD(lr=0.1)}
# Options for a Train that runs until it is stopped.
ENDLESS = {"loss": CROSS_ENTROPY, "epochs": 100_000, "batch_size": 1}


def initial_weights(dtype="float64"):
    shapes = {"w1": (5, 7), "b1": (7,), "w2": (7, 3), "b2": (3,)}
    return {
        name: normal(*shape, dtype=dtype, seed=seed) / 2
        for seed, (name, shape) in enumerate(shapes.items(), start=100)
    }


def network(dtype="float64"):
    scalar = onnx_type(dtype)
    graph = f"""({scalar}[N, 5] x) => ({scalar}[N, 3] y) {{
        linear = Gemm(x, w1, b1)
        hidden = Tanh(linear)
        product = MatMul(hidden, w2)
        y = Add(product, b2)
        square = Mul(y, y)
        mean_square = ReduceMean <keepdims = 0> (square)
    }}"""
    return model(graph, **initial_weights(dtype))


def data(rows=20, loss=CROSS_ENTROPY, dtype="float64"):
    x = normal(rows, 5, dtype=dtype)
    match loss:
        case gradwire.CrossEntropy():
            return {"x": x, loss.target: x[:, :3].argmax(axis=1)}
        case gradwire.BinaryCrossEntropy():
            return {"x": x, loss.target: (x[:, :3] > 0).astype(dtype)}
        case str():
            return {"x": x}
    return {"x": x, loss.target: np.sin(x[:, :3])}


def rows(tensors, start, stop):
    return {name: tensor[start:stop] for name, tensor in tensors.items()}


def forward(weights, x):
    """The hidden layer and y."""
    hidden = np.tanh(x.astype("float64") @ weights["w1"] + weights["b1"])
    return hidden, hidden @ weights["w2"] + weights["b2"]


def backward(weights, x, cotangent):
    hidden, _ = forward(weights, x)
    cotangent = cotangent.astype("float64")
    linear = cotangent @ weights["w2"].T * (1 - hidden**2)
    return {
        "x": linear @ weights["w1"].T,
        "w1": x.T @ linear,
        "b1": linear.sum(axis=0),
        "w2": hidden.T @ cotangent,
        "b2": cotangent.sum(axis=0),
    }
