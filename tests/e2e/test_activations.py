import ascend_swish
import numpy as np
import pytest
from scipy.special import erf, expit
from support import FLOATS, assert_close, model, normal, onnx_type, unary

import gradwire

KINKS = [-2, 0, 1, 7]


def with_slope(client, graph, x, wrt="x"):
    return client.gradient(graph, {"x": x}, wrt=wrt)


def with_weights(node, dtype, **weights):
    tensor = f"{onnx_type(dtype)}[N]"
    typed = {name: np.array(value, dtype) for name, value in weights.items()}
    return model(f"({tensor} x) => ({tensor} y) {{ y = {node} }}", **typed)


def general_relu(dtype, inputs="x, leak, sub, maxv"):
    return with_weights(f"ai.gradwire.GeneralRelu({inputs})", dtype, leak=0.1, sub=0.4, maxv=6)


@pytest.mark.parametrize("dtype", FLOATS)
def test_general_relu(client, put, dtype):
    expected = {"x": [0.1, 0.1, 1, 0], "leak": -2, "sub": -3, "maxv": 1}
    result = with_slope(client, put(general_relu(dtype)), np.array(KINKS, dtype), wrt=expected)
    assert_close(result.value, [-0.6, -0.4, 0.6, 6], dtype)
    for name in expected:
        assert_close(result[name], expected[name], dtype)


@pytest.mark.parametrize(
    ("inputs", "value", "slope"),
    [
        ("x", [0, 0, 1, 7], [0, 0, 1, 1]),
        ("x, leak", [-0.2, 0, 1, 7], [0.1, 0.1, 1, 1]),
        ("x, , sub", [-0.4, -0.4, 0.6, 6.6], [0, 0, 1, 1]),
        ("x, , , maxv", [0, 0, 1, 6], [0, 0, 1, 0]),
    ],
)
def test_general_relu_parameters_are_optional(client, put, inputs, value, slope):
    result = with_slope(client, put(general_relu("float64", inputs)), np.array(KINKS, float))
    assert_close(result.value, value)
    assert_close(result["x"], slope)


def test_general_relu_parameters_train(client, put):
    graph, x = put(general_relu("float64")), np.linspace(-8, 8, 65)
    client.train(
        graph,
        {"x": x, "target": np.minimum(np.where(x > 0, x, 0.3 * x) - 0.1, 5)},
        loss=gradwire.MeanSquaredError("y", "target"),
        optimizer=gradwire.SGD(lr=0.05, momentum=0.9),
        trainable=["leak", "sub", "maxv"],
        epochs=400,
    )
    assert client.weights(graph) == pytest.approx({"leak": 0.3, "sub": 0.1, "maxv": 5}, abs=1e-6)


def test_the_float16_swish_example_of_the_ascend_c_manual(client, put):
    graph = put(unary("Swish <alpha = 1.702> (x)", "float16"))
    result = client.evaluate(graph, {"x": np.array(ascend_swish.X.split(), "float16")})["y"]
    assert result.dtype == "float16"
    # Huawei's figures are themselves up to 0.24% from the exact values.
    np.testing.assert_allclose(result, np.array(ascend_swish.Y.split(), float), rtol=0.004)


@pytest.mark.parametrize("dtype", FLOATS)
def test_swish_with_a_trainable_beta(client, put, dtype):
    graph = put(with_weights("ai.gradwire.Swish(x, beta)", dtype, beta=1.5))
    given = 3 * normal(101, dtype=dtype)
    result = with_slope(client, graph, given, wrt=["x", "beta"])
    x = given.astype(float)
    sigmoid = expit(1.5 * x)
    assert_close(result.value, x * sigmoid, dtype)
    assert_close(result["x"], sigmoid + 1.5 * x * sigmoid * (1 - sigmoid), dtype)
    assert_close(result["beta"], np.sum(x * x * sigmoid * (1 - sigmoid)), dtype)


@pytest.mark.parametrize(
    ("alpha", "body"),
    [
        (1.0, "s = Sigmoid(x) y = Mul(x, s)"),
        (1.0, "s = Sigmoid(x) y = Mul(s, x)"),
        (1.702, "a = Constant <value_float = 1.702> () t = Mul(x, a) s = Sigmoid(t) y = Mul(x, s)"),
    ],
)
def test_spelled_out_swish_is_swish_to_the_bit(client, put, alpha, body):
    x = 3 * normal(1001, dtype="float32")
    spelled = with_slope(client, put(model(f"(float[N] x) => (float[N] y) {{ {body} }}")), x)
    swish = with_slope(client, put(unary(f"Swish <alpha = {alpha}> (x)", "float32")), x)
    np.testing.assert_array_equal(spelled.value, swish.value)
    np.testing.assert_array_equal(spelled["x"], swish["x"])


def gaussian_cdf(x):
    return (1 + erf(x / np.sqrt(2))) / 2


VALUE_AND_SLOPE = {
    "Relu(x)": lambda x: (np.maximum(x, 0), x > 0),
    "LeakyRelu <alpha = 0.25> (x)": lambda x: (np.maximum(x, x / 4), np.where(x > 0, 1, 0.25)),
    "Sigmoid(x)": lambda x: (expit(x), expit(x) * expit(-x)),
    "Tanh(x)": lambda x: (np.tanh(x), np.cosh(x) ** -2),
    "Softplus(x)": lambda x: (np.logaddexp(x, 0), expit(x)),
    "Swish(x)": lambda x: (x * expit(x), expit(x) * (1 + x * expit(-x))),
    "Gelu(x)": lambda x: (
        x * gaussian_cdf(x),
        gaussian_cdf(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi),
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("node", VALUE_AND_SLOPE)
def test_value_and_slope(client, put, node, dtype):
    x = np.linspace(-6, 6, 97, dtype=dtype)
    result = with_slope(client, put(unary(node, dtype)), x)
    value, slope = VALUE_AND_SLOPE[node](x.astype(float))
    assert_close(result.value, value, dtype)
    assert_close(result["x"], slope.astype(float), dtype)


@pytest.mark.parametrize(
    ("node", "x", "y"),
    [("Sigmoid(x)", -18, 1.523e-8), ("Softplus(x)", -12.3392, 4.377e-6), ("Tanh(x)", 1e4, 1)],
)
def test_tails_keep_their_digits(client, put, node, x, y):
    result = client.evaluate(put(unary(node, "float32")), {"x": [x]})
    np.testing.assert_allclose(result["y"], [y], rtol=2e-4)
