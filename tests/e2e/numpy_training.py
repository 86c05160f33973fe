"""Trains mlp's network in float64 NumPy, by PyTorch's formulas."""

import mlp
import numpy as np
from scipy.special import expit, log_expit, log_softmax

import gradwire


def total_weight(loss, batch):
    """What a mean over these rows divides by."""
    if not isinstance(loss, gradwire.CrossEntropy):
        return len(batch["x"])
    label = batch["label"]
    return np.take(loss.class_weights or [1, 1, 1], label[label != loss.ignored_label]).sum()


def cross_entropy(loss, y, batch):
    label, weights = batch["label"], np.array(loss.class_weights or [1, 1, 1])
    counted = np.eye(3)[label] * (label != loss.ignored_label)[:, None]
    smoothed = (1 - loss.smoothing) * counted + loss.smoothing / 3 * counted.sum(1, keepdims=True)
    target = weights * smoothed / total_weight(loss, batch)
    logs = log_softmax(y, axis=1)
    return -(target * logs).sum(), np.exp(logs) * target.sum(1, keepdims=True) - target


def each_element(loss, y, target):
    """The loss of each element, and its slope."""
    error = y - target
    match loss:
        case gradwire.L1():
            return abs(error), np.sign(error)
        case gradwire.Huber():
            slope = error.clip(-loss.delta, loss.delta)
            return slope * (error - slope / 2), slope
        case gradwire.BinaryCrossEntropy():
            positive = target * (1 if loss.positive_weights is None else loss.positive_weights)
            value = -positive * log_expit(y) - (1 - target) * log_expit(-y)
            return value, (1 - target) * expit(y) - positive * expit(-y)
    return error**2, 2 * error


def loss_and_cotangent(loss, y, batch):
    if isinstance(loss, gradwire.CrossEntropy):
        return cross_entropy(loss, y, batch)
    values, slopes = each_element(loss, y, np.float64(batch.get("target", 0)))
    return values.mean(), slopes / slopes.size


def clipped(gradients, clip_value=np.inf, clip_norm=np.inf):
    cut = {name: gradient.clip(-clip_value, clip_value) for name, gradient in gradients.items()}
    norm = np.sqrt(sum((gradient**2).sum() for gradient in cut.values()))
    return {name: gradient * min(1, clip_norm / (norm + 1e-6)) for name, gradient in cut.items()}


def direction(optimizer, weight, gradient, state, step):
    """The update for a learning rate of 1. `step` counts from 1."""

    def blend(name, old_share, new):
        state[name] = old_share * state.get(name, 0) + new
        return state[name]

    def average(name, decay, value):
        return blend(name, decay, (1 - decay) * value)

    decay = optimizer.weight_decay * weight
    decoupled = isinstance(optimizer, gradwire.AdamW)
    gradient = gradient if decoupled else gradient + decay
    match optimizer:
        case gradwire.SGD():
            velocity = blend("velocity", optimizer.momentum, gradient)
            return gradient + optimizer.momentum * velocity if optimizer.nesterov else velocity
        case gradwire.RMSprop():
            variance = average("square", optimizer.alpha, gradient**2)
            if optimizer.centered:
                variance = variance - average("mean", optimizer.alpha, gradient) ** 2
            scaled = gradient / (np.sqrt(variance) + optimizer.eps)
            return blend("velocity", optimizer.momentum, scaled)
        case gradwire.Adagrad():
            scaled = gradient / (np.sqrt(blend("sum", 1, gradient**2)) + optimizer.eps)
            return scaled / (1 + (step - 1) * optimizer.lr_decay)
    beta1, beta2 = optimizer.betas
    mean = average("mean", beta1, gradient) / (1 - beta1**step)
    square = average("square", beta2, gradient**2) / (1 - beta2**step)
    return mean / (np.sqrt(square) + optimizer.eps) + decoupled * decay


def share_of_rate(schedule, step, steps):
    """`step` counts from 0."""
    if step < schedule.warmup_steps:
        return (step + 1) / schedule.warmup_steps
    step -= schedule.warmup_steps
    match schedule:
        case gradwire.Cosine():
            length = (schedule.total_steps or steps) - schedule.warmup_steps
            return (1 + np.cos(np.pi * step / length)) / 2
        case gradwire.Step():
            return schedule.factor ** (step // schedule.every)
    return 1


def train(tensors, *, loss, optimizer, epochs, batch_size, schedule=None, trainable=None, **clip):
    """Client.train without shuffling. Gives the weights and each epoch's loss."""
    weights = {k: v.astype("float64") for k, v in mlp.initial_weights(tensors["x"].dtype).items()}
    states = {name: {} for name in trainable or weights}
    starts = range(0, len(tensors["x"]), batch_size)
    losses = np.zeros(epochs)
    for step, start in enumerate(list(starts) * epochs):
        batch = mlp.rows(tensors, start, start + batch_size)
        value, cotangent = loss_and_cotangent(loss, mlp.forward(weights, batch["x"])[1], batch)
        losses[step // len(starts)] += (
            value * total_weight(loss, batch) / total_weight(loss, tensors)
        )
        gradients = mlp.backward(weights, batch["x"], cotangent)
        gradients = clipped({name: gradients[name] for name in states}, **clip)
        share = share_of_rate(schedule or gradwire.Constant(), step, epochs * len(starts))
        for name, state in states.items():
            update = direction(optimizer, weights[name], gradients[name], state, step + 1)
            weights[name] = weights[name] - optimizer.lr * share * update
    return weights, losses
