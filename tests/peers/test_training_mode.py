"""Modules exported with BatchNorm and Dropout in training mode, by the manual's two recipes."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from exported import Served, assert_close
from torch import nn

import gradwire
import gradwire.torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

MANUAL = Path(__file__).parents[2] / "docs/python.md"
# ONNX holds attributes in float32, which these survive.
NORM = {"eps": 2**-17, "momentum": 0.125}


def draw(dtype=torch.float32):
    return 2 * torch.randn(8, 2, 6, 6, dtype=dtype) + 1


def network(dropout=0.0):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, bias=False),
        nn.BatchNorm2d(4, **NORM),
        nn.Tanh(),
        nn.Flatten(),
        nn.Linear(64, 8, bias=False),
        nn.BatchNorm1d(8, **NORM),
        nn.Dropout(dropout),
        nn.Linear(8, 3),
    )


def by_dynamo(module, x, path):
    gradwire.torch.export(module, (x,), path, dynamic_shapes=[{0: "N"}], verbose=False)


def by_torchscript(module, x, path):
    recipe = {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}}
    torch.onnx.export(module, (x,), path, dynamo=False, **recipe, **axes)


@pytest.fixture(params=[by_dynamo, by_torchscript])
def serve(request, client, tmp_path):
    def serve(module, dtype=torch.float32):
        request.param(module.to(dtype), draw(dtype), tmp_path / "m.onnx")
        return Served(client, module, tmp_path / "m.onnx")

    return serve


def evaluate(served, x, **options):
    return served.client.evaluate("m", {served.input: x.numpy()}, **options)[served.output]


def check_statistics(served):
    weights = served.client.weights("m")
    for name, buffer in served.module.named_buffers():
        if "running" in name:
            assert_close(name, weights[name], buffer)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_weights_and_running_statistics_track_pytorch(serve, dtype):
    served = serve(network(), dtype)
    assert served.graph.batch_normalizations == 2
    served.check_trainable_set()
    served.check_training([draw(dtype) for _ in range(50)], "sgd_momentum")
    check_statistics(served)
    x = draw(dtype)
    assert_close("serving", evaluate(served, x), served.module.eval()(x))
    assert_close("training", evaluate(served, x, training=True), served.module.train()(x))


def test_a_batch_norm_in_eval_mode_keeps_its_statistics(serve):
    module = network()
    module[1].eval()
    served = serve(module)
    assert served.graph.batch_normalizations == 1
    served.check_training([draw() for _ in range(5)], "sgd_momentum")
    check_statistics(served)


def test_dropout_acts_in_training_alone(serve):
    served, x = serve(network(dropout=0.5)), draw()
    assert served.graph.dropouts == 1
    assert_close("serving", evaluate(served, x), served.module.eval()(x))
    # Each column of the last weight's gradient adds up what the mask keeps of one feature.
    two_rows = {served.input: x[:2].numpy()}
    for training in False, True:
        gradient = served.client.gradient("m", two_rows, wrt="7.weight", training=training)
        assert (gradient["7.weight"] == 0).any() == training


def test_onnx_runtime_runs_the_export_as_evaluate_does(serve, client, tmp_path):
    served, x = serve(network(dropout=0.5)), draw()
    data = {served.input: draw().numpy(), "label": np.arange(8) % 3}
    client.train("m", data, loss=gradwire.CrossEntropy(served.output, "label"), epochs=5)
    session = onnxruntime.InferenceSession(client.export("m", tmp_path / "trained.onnx").path)
    (theirs,) = session.run(None, {served.input: x.numpy()})
    assert_close("output", evaluate(served, x), torch.from_numpy(theirs))


def test_the_recipes_in_the_manual(client, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (example,) = (block for block in blocks if "gradwire.torch.export" in block)
    monkeypatch.chdir(tmp_path)
    exec(example, {"client": client})
