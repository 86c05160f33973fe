import subprocess
import sys

import numpy as np
import pytest
from onnxscript import DOUBLE, script
from onnxscript import opset21 as op
from support import assert_close

from gradwire.onnxscript import gw, to_model, training

X = np.array([[-2.0, 0.5], [1.0, 7.0]])


def test_every_operator_with_literals(client, put):
    @script()
    def operators(x: DOUBLE[2, 2]) -> DOUBLE[2, 2]:
        relu = gw.GeneralRelu(x, 0.5, None, 6)
        swish = gw.Swish(x, 2)
        log = gw.Log1p(op.Abs(x))
        total = gw.SumToShape(x, [1, 2])
        largest = gw.MaxToShape(x, [2, 1])
        return gw.StopGradient(relu + swish + log + total + largest)

    expected = {
        "relu": [[-1, 0.5], [1, 6]],
        "swish": X / (1 + np.exp(-2 * X)),
        "log": np.log1p(abs(X)),
        "total": [[-1, 7.5]],
        "largest": [[0.5], [7]],
    }
    graph = put(to_model(operators))
    for name, value in client.evaluate(graph, {"x": X}, outputs=expected).items():
        assert_close(value, expected[name])
    assert not client.gradient(graph, {"x": X}, wrt="x")["x"].any()


def test_an_operator_used_only_inside_a_loop(client, put):
    @script()
    def twice(x: DOUBLE[2, 2]) -> DOUBLE[2, 2]:
        y = op.Abs(x)
        for _ in range(2):
            y = gw.Log1p(y)
        return y

    (result,) = client.evaluate(put(to_model(twice)), {"x": X}).values()
    assert_close(result, np.log1p(np.log1p(abs(X))))


def test_weights_and_a_gradient_node(client, put):
    @script()
    def slope(x: DOUBLE[2, 2], w: DOUBLE[2]) -> DOUBLE[2, 2]:
        u = op.Sin(w * x)  # noqa: F841
        return training.Gradient(x, w, xs=["x"], zs=["w"], y="u")

    graph, w = put(to_model(slope, weights={"w": [2, 3]})), np.array([2, 3])
    assert list(client.describe(graph).inputs) == ["x"]
    result = client.gradient(graph, {"x": X}, wrt="w")
    assert_close(result.value, w * np.cos(w * X))
    assert_close(result["w"], np.sum(np.cos(w * X) - w * X * np.sin(w * X), axis=0))


@script()
def binarise(x):
    return op.Sign(x)


@script()
def damping(x):
    return gw.Log1p(op.Abs(x))


@script(default_opset=op)
def damped(x, cotangent):
    return cotangent / damping(x)


@script(default_opset=op)
def network(x: DOUBLE[2, 2]) -> DOUBLE[2, 2]:
    return 3 * binarise(x)


def test_a_backward_function_that_calls_another(client, put):
    result = client.gradient(put(to_model(network, backward={binarise: damped})), {"x": X}, wrt="x")
    assert_close(result.value, 3 * np.sign(X))
    assert_close(result["x"], 3 / np.log1p(abs(X)))
    assert not client.gradient(put(to_model(network)), {"x": X}, wrt="x")["x"].any()


def capped_by_keyword(x):
    return gw.GeneralRelu(x, maxv=6)


def test_faults():
    with pytest.raises(ValueError, match="never calls damping"):
        to_model(network, backward={damping: binarise})
    with pytest.raises(ValueError, match="'w' is not a parameter of network"):
        to_model(network, weights={"w": 1.0})
    with pytest.raises(TypeError, match="maxv"):
        script()(capped_by_keyword)
    with pytest.raises(AttributeError, match=r"no operator Relu.*GeneralRelu"):
        gw.Relu(X)


def test_the_client_itself_imports_no_optional_package():
    code = "import sys, gradwire; sys.exit(bool({'onnxscript', 'scipy', 'torch'} & {*sys.modules}))"
    subprocess.run([sys.executable, "-c", code], check=True)
