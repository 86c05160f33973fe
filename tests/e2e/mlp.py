"""A 5-7-3 tanh network as an ONNX model, and its derivatives and training in float64 NumPy."""

import numpy as np
from scipy.special import log_softmax
from support import model, normal, onnx_type

import gradwire

CROSS_ENTROPY = gradwire.CrossEntropy("y", "label")
SQUARED_ERROR = gradwire.MeanSquaredError("y", "target")
OWN_LOSS = "mean_square"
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
    targets = {
        CROSS_ENTROPY: {"label": x[:, :3].argmax(axis=1)},
        SQUARED_ERROR: {"target": np.sin(x[:, :3])},
        OWN_LOSS: {},
    }
    return {"x": x, **targets[loss]}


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


def loss_and_cotangent(loss, y, batch):
    if loss == CROSS_ENTROPY:
        one_hot = np.eye(3)[batch["label"]]
        logs = log_softmax(y, axis=1)
        return -(one_hot * logs).sum() / len(y), (np.exp(logs) - one_hot) / len(y)
    error = y - batch["target"] if loss == SQUARED_ERROR else y
    return np.mean(error**2), 2 * error / error.size


def direction(optimizer, gradient, state, step):
    """The update for a learning rate of 1, as torch.optim defines it. `step` counts from 1."""
    if isinstance(optimizer, gradwire.SGD):
        state["velocity"] = velocity = optimizer.momentum * state.get("velocity", 0) + gradient
        return gradient + optimizer.momentum * velocity if optimizer.nesterov else velocity
    beta1, beta2 = optimizer.betas
    state["m"] = m = beta1 * state.get("m", 0) + (1 - beta1) * gradient
    state["v"] = v = beta2 * state.get("v", 0) + (1 - beta2) * gradient**2
    return m / (1 - beta1**step) / (np.sqrt(v / (1 - beta2**step)) + optimizer.eps)


def train(tensors, *, loss, optimizer, epochs, batch_size, schedule=None, trainable=None):
    """Client.train without shuffling. Gives the weights and each epoch's loss."""
    weights = {k: v.astype("float64") for k, v in initial_weights(tensors["x"].dtype).items()}
    states = {name: {} for name in trainable or weights}
    count = len(tensors["x"])
    starts = range(0, count, batch_size)
    losses = np.zeros(epochs)
    for step, start in enumerate(list(starts) * epochs):
        batch = rows(tensors, start, start + batch_size)
        value, cotangent = loss_and_cotangent(loss, forward(weights, batch["x"])[1], batch)
        losses[step // len(starts)] += value * len(batch["x"]) / count
        gradients = backward(weights, batch["x"], cotangent)
        rate = optimizer.lr
        if schedule:
            rate *= (1 + np.cos(np.pi * step / (schedule.total_steps or epochs * len(starts)))) / 2
        for name, state in states.items():
            gradient = gradients[name] + optimizer.weight_decay * weights[name]
            weights[name] = weights[name] - rate * direction(optimizer, gradient, state, step + 1)
    return weights, losses
