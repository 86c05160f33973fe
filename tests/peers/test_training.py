"""Each optimiser, schedule, kind of clipping and loss tracks PyTorch for 50 steps."""

import copy
import functools
from dataclasses import asdict

import numpy as np
import pytest
import torch
from exported import TRAINING_TOLERANCES, assert_close
from torch import nn
from torch.optim import lr_scheduler

import gradwire

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

STEPS, BATCH, FEATURES, CLASSES = 50, 8, 6, 4
WEIGHTS = [1, 3, 0.5, 2]
MOMENTUM = gradwire.SGD(lr=0.05, momentum=0.9)

# Their names and fields are those of torch.optim's classes.
OPTIMIZERS = [
    gradwire.SGD(),
    gradwire.SGD(lr=0.05, weight_decay=0.1),
    MOMENTUM,
    gradwire.SGD(lr=0.05, momentum=0.9, nesterov=True, weight_decay=0.01),
    gradwire.Adam(),
    gradwire.Adam(lr=0.01, betas=(0.8, 0.9), eps=1e-4, weight_decay=0.1),
    gradwire.AdamW(),
    gradwire.AdamW(lr=0.01, weight_decay=0.5),
    gradwire.RMSprop(),
    gradwire.RMSprop(lr=0.003, momentum=0.8),
    gradwire.RMSprop(centered=True),
    gradwire.RMSprop(lr=0.003, alpha=0.9, eps=1e-4, weight_decay=0.1, momentum=0.5, centered=True),
    gradwire.Adagrad(),
    gradwire.Adagrad(lr=0.1, lr_decay=0.05, weight_decay=0.1, eps=1e-4),
]


def after_warmup(steps, later):
    def make(optimizer):
        warmup = lr_scheduler.LinearLR(optimizer, 1 / steps, total_iters=steps - 1)
        return lr_scheduler.SequentialLR(optimizer, [warmup, later(optimizer)], [steps])

    return make


SCHEDULES = {
    gradwire.Cosine(): lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS),
    gradwire.Cosine(80): lambda o: lr_scheduler.CosineAnnealingLR(o, 80),
    gradwire.Step(20): lambda o: lr_scheduler.StepLR(o, 20),
    gradwire.Constant(warmup_steps=10): lambda o: lr_scheduler.LinearLR(o, 0.1, total_iters=9),
    gradwire.Cosine(warmup_steps=10): after_warmup(
        10, lambda o: lr_scheduler.CosineAnnealingLR(o, STEPS - 10)
    ),
    gradwire.Step(7, 0.5, warmup_steps=5): after_warmup(
        5, lambda o: lr_scheduler.StepLR(o, 7, 0.5)
    ),
}

TARGETS = {
    "numbers": lambda scores: scores,
    "classes": lambda scores: scores.argmax(1),
    "soft": lambda scores: scores.softmax(1),
    "flags": lambda scores: (scores > 0).to(scores.dtype),
    "chances": lambda scores: scores.sigmoid(),
}


def cross_entropy(target, **options):
    weight = options.get("class_weights")
    theirs = nn.CrossEntropyLoss(
        weight and torch.tensor(weight),
        ignore_index=options.get("ignored_label", -100),
        label_smoothing=options.get("smoothing", 0),
    )
    return gradwire.CrossEntropy("y", "target", **options), theirs, target


def binary_cross_entropy(target, weights=None):
    ours = gradwire.BinaryCrossEntropy("y", "target", positive_weights=weights)
    return ours, nn.BCEWithLogitsLoss(pos_weight=weights and torch.tensor(weights)), target


LOSSES = {
    "squared": (gradwire.MeanSquaredError("y", "target"), nn.MSELoss(), "numbers"),
    "l1": (gradwire.L1("y", "target"), nn.L1Loss(), "numbers"),
    "huber": (gradwire.Huber("y", "target"), nn.HuberLoss(), "numbers"),
    "huber, delta": (gradwire.Huber("y", "target", 0.3), nn.HuberLoss(delta=0.3), "numbers"),
    "binary": binary_cross_entropy("flags"),
    "binary, one weight": binary_cross_entropy("flags", [3.0]),
    "binary, soft and weighted": binary_cross_entropy("chances", WEIGHTS),
    "classes": cross_entropy("classes"),
    "classes, weighted": cross_entropy("classes", class_weights=WEIGHTS),
    "classes, ignored": cross_entropy("classes", ignored_label=2),
    "classes, smoothed": cross_entropy("classes", smoothing=0.1),
    "classes, all": cross_entropy("classes", class_weights=WEIGHTS, ignored_label=2, smoothing=0.1),
    "soft": cross_entropy("soft"),
    "soft, all": cross_entropy("soft", class_weights=WEIGHTS, smoothing=0.1),
}


@functools.cache
def network(dtype, folder):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(FEATURES, 16), nn.Tanh(), nn.Linear(16, CLASSES)).to(dtype)
    path = folder / f"{dtype}.onnx"
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_shapes": [{0: "N"}]}
    torch.onnx.export(module.eval(), (torch.ones(BATCH, FEATURES, dtype=dtype),), path, **names)
    return module, path


def train_in_pytorch(module, x, target, loss, optimizer, schedule, clip_value, clip_norm):
    """Gives the loss over all rows, each taken before its step."""
    optimizer = getattr(torch.optim, type(optimizer).__name__)(
        module.parameters(), **asdict(optimizer)
    )
    scheduler = schedule and SCHEDULES[schedule](optimizer)
    outputs = []
    for rows, wanted in zip(x.chunk(STEPS), target.chunk(STEPS), strict=True):
        optimizer.zero_grad()
        outputs.append(module(rows))
        loss(outputs[-1], wanted).backward()
        if clip_value:
            nn.utils.clip_grad_value_(module.parameters(), clip_value)
        if clip_norm:
            nn.utils.clip_grad_norm_(module.parameters(), clip_norm)
        optimizer.step()
        if scheduler:
            scheduler.step()
    return loss(torch.cat(outputs), target)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def check(request, client, tmp_path_factory):
    dtype = request.param
    initial, path = network(dtype, tmp_path_factory.getbasetemp())

    def check(loss="classes", accumulate=1, **chosen):
        options = dict.fromkeys(["schedule", "clip_value", "clip_norm"]) | {"optimizer": MOMENTUM}
        options |= chosen
        ours, theirs, targets = LOSSES[loss]
        torch.manual_seed(1)
        x = torch.randn(STEPS * BATCH * accumulate, FEATURES, dtype=dtype)
        target = TARGETS[targets](2 * x[:, :CLASSES].sin())
        module = copy.deepcopy(initial)
        epoch_loss = train_in_pytorch(module, x, target, theirs.to(dtype), **options)

        client.put("m", path)
        data = {"x": x.numpy(), "target": target.numpy()}
        result = client.train(
            "m", data, loss=ours, batch_size=BATCH, accumulate=accumulate, shuffle=False, **options
        )
        assert result.steps == STEPS
        assert_close("loss", np.array(result.loss, data["x"].dtype), epoch_loss)
        trained = client.weights("m")
        for name, start in initial.state_dict().items():
            moved = module.get_parameter(name) - start
            assert_close(name, trained[name] - start.numpy(), moved, TRAINING_TOLERANCES)

    return check


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=repr)
def test_optimiser(check, optimizer):
    check(optimizer=optimizer)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=repr)
@pytest.mark.parametrize("optimizer", [MOMENTUM, OPTIMIZERS[7]], ids=["SGD", "AdamW"])
def test_schedule(check, optimizer, schedule):
    check(optimizer=optimizer, schedule=schedule)


@pytest.mark.parametrize(("clip_value", "clip_norm"), [(0.05, None), (None, 0.5), (0.05, 0.3)])
@pytest.mark.parametrize("optimizer", [OPTIMIZERS[3], OPTIMIZERS[5]], ids=["SGD", "Adam"])
def test_clipping(check, optimizer, clip_value, clip_norm):
    check(optimizer=optimizer, clip_value=clip_value, clip_norm=clip_norm)


@pytest.mark.parametrize("loss", LOSSES)
def test_loss(check, loss):
    check(loss)


@pytest.mark.parametrize("loss", ["squared", "classes, all"])
def test_accumulation(check, loss):
    check(loss, accumulate=3, clip_norm=0.5)
