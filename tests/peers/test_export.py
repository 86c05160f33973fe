"""ONNX Runtime loads what Gradwire exports, and agrees."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import gradwire

sys.path.append(str(Path(__file__).parents[1] / "e2e"))
import exports


@pytest.fixture
def path(tmp_path):
    return tmp_path / "exported.onnx"


def assert_agrees(path, inputs, expected):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for name, actual in zip(expected, session.run(list(expected), inputs), strict=True):
        tolerance = 1e-4 * np.abs(expected[name]).max()
        np.testing.assert_allclose(actual, expected[name], 0, tolerance, err_msg=name, strict=True)


@pytest.mark.parametrize("nodes", exports.OWN_OPERATORS)
@pytest.mark.parametrize("opset", exports.OPSETS)
def test_own_operators(client, path, nodes, opset):
    client.put("m", exports.with_own_operators(nodes, "float32", opset))
    client.export("m", path)
    inputs = {"x": exports.X.astype("float32")}
    assert_agrees(path, inputs, client.evaluate("m", inputs))


@pytest.mark.parametrize("name", exports.GRAPHS)
def test_derivatives(client, path, name):
    proto = exports.GRAPHS[name]("float32")
    client.put("m", proto)
    for arguments, inputs, expected in exports.derivative_cases(client, "m", "float32"):
        client.export_derivative("m", path, {"x": exports.X.shape}, **arguments)
        assert_agrees(path, inputs, expected)


def test_a_loop_whose_body_declares_no_types(client, path):
    text = """<ir_version: 8, opset_import: ["" : 21]> g (float[2] x, int64 n) => (float[2] y) {
        y = Loop(n, , x) <body = b (trip, go, c) => (go, next) { next = Mul(c, x) }> }"""
    client.put("m", text)
    client.export("m", path)
    inputs = {"x": np.array([2, 3], "f"), "n": np.array(2)}
    assert_agrees(path, inputs, {"y": np.array([8, 27], "f")})


def transformer():
    """Fresh, so that the exporters merge its equal scales and biases."""
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, 0, "gelu", batch_first=True)
    return torch.nn.Sequential(torch.nn.Linear(4, 8), layer, torch.nn.LayerNorm(8)), (2, 3, 4)


def convolutions():
    layers = [torch.nn.Conv2d(2, 4, 3, padding=1), torch.nn.SiLU(), torch.nn.MaxPool2d(2)]
    layers += [torch.nn.Conv2d(4, 4, 2, stride=2, groups=2), torch.nn.Flatten()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(16, 3)), (2, 2, 9, 9)


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("make", [transformer, convolutions])
def test_a_trained_pytorch_model_and_its_gradient(client, path, make, dynamo):
    torch.manual_seed(0)
    module, shape = make()
    x = torch.randn(shape)
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(module.eval(), (x,), path, dynamo=dynamo, **names)
    uploaded = client.put("m", path)
    inputs = {"x": x.numpy()}
    target = torch.randn(module(x).shape).numpy()
    loss = gradwire.MeanSquaredError("y", "target")
    client.train(
        "m", inputs | {"target": target}, loss=loss, optimizer=gradwire.Adam(0.05), epochs=3
    )

    for external_data in False, True:
        client.export("m", path, external_data=external_data)
        assert_agrees(path, inputs, client.evaluate("m", inputs))
    assert client.put("back", path).weights == uploaded.weights

    wrt = ["x", *uploaded.weights]
    client.export_derivative("m", path, {"x": shape}, wrt=wrt, cotangent=target.shape)
    gradients = client.gradient("m", inputs, wrt=wrt, cotangent=target)
    largest = max(np.abs(gradient).max() for gradient in gradients.values())
    # Attention ignores the bias of its keys, whose gradient is only rounding.
    expected = {f"{k}_grad": v for k, v in gradients.items() if np.abs(v).max() > 1e-4 * largest}
    assert_agrees(path, inputs | {"y_cotangent": target}, expected)
