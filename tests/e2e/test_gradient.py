import mlp
import numpy as np
import pytest
import scipy.optimize
from numpy_training import loss_and_cotangent
from support import FLOATS, QUADRATIC, assert_close, assert_same, model, normal


def test_the_quadratic_example(client, put):
    result = client.gradient(put(QUADRATIC), {"x": [3], "y": [5]}, wrt=["x", "y"])
    assert (result.version, result.value.tolist()) == (1, [46])
    assert_same(result, {"x": np.array([24.0]), "y": np.array([2.0])})


@pytest.mark.parametrize("dtype", FLOATS)
def test_inputs_and_weights_with_a_cotangent(client, put, dtype):
    x, cotangent = normal(9, 5, dtype=dtype), normal(9, 3, dtype=dtype, seed=1)
    weights = mlp.initial_weights(dtype)
    wrt = ["b2", "x", "w1", "b1", "w2"]
    result = client.gradient(
        put(mlp.network(dtype)), {"x": x}, of="y", wrt=wrt, cotangent=cotangent
    )
    assert list(result) == wrt
    assert_close(result.value, mlp.forward(weights, x)[1], dtype)
    for name, expected in mlp.backward(weights, x, cotangent).items():
        assert_close(result[name], expected, dtype)


def test_the_default_cotangent_is_all_ones(client, put):
    result = client.gradient(put(QUADRATIC), {"x": [1, 2], "y": [0, 0]}, wrt="x")
    assert result["x"].tolist() == [8, 16]


def test_of_may_be_an_inner_tensor(client, put):
    x, weights = normal(4, 5), mlp.initial_weights()
    result = client.gradient(put(mlp.network()), {"x": x}, of="mean_square", wrt="w1")
    value, cotangent = loss_and_cotangent(mlp.OWN_LOSS, mlp.forward(weights, x)[1], {})
    assert_close(result.value, value)
    assert_close(result["w1"], mlp.backward(weights, x, cotangent)["w1"])


def test_an_inner_tensor_may_be_given_a_value(client, put):
    graph, at = put(QUADRATIC), {"y": [1, 1], "square": [2, 3]}
    result = client.gradient(graph, at, wrt="square")
    assert (result.value.tolist(), result["square"].tolist()) == ([10, 14], [4, 4])
    assert client.evaluate(graph, at)["z"].tolist() == [10, 14]


@pytest.mark.parametrize("of", ["y", "product"])
def test_a_list_as_cotangent_takes_the_dtype_of_its_tensor(client, put, of):
    graph, x = put(mlp.network("float32")), normal(1, 5, dtype="float32")
    result = client.gradient(graph, {"x": x}, of=of, wrt="x", cotangent=[[0, 1, 0]])
    expected = mlp.backward(mlp.initial_weights("float32"), x, np.array([[0, 1, 0]]))
    assert_close(result["x"], expected["x"], "float32")


def test_a_broadcast_input_gets_the_sum_and_an_unused_one_zeros(client, put):
    graph = "(double[N, 1] a, double[3] b, double[2] unused) => (double[N, 3] y) { y = Mul(a, b) }"
    inputs = {"a": normal(4, 1), "b": normal(3, seed=1), "unused": normal(2)}
    cotangent = normal(4, 3, seed=2)
    result = client.gradient(put(model(graph)), inputs, wrt=inputs, cotangent=cotangent)
    assert_close(result["a"], (cotangent * inputs["b"]).sum(axis=1, keepdims=True))
    assert_close(result["b"], (cotangent * inputs["a"]).sum(axis=0))
    assert_close(result["unused"], np.zeros(2))


def test_scipy_minimises_through_the_server(client, put):
    distance = """(double[3] x) => (double y) {
        error = Sub(x, centre)
        square = Mul(error, error)
        y = ReduceSum <keepdims = 0> (square)
    }"""
    graph = put(model(distance, centre=[1.0, -2.0, 3.0]))

    def value_and_gradient(x):
        result = client.gradient(graph, {"x": x}, wrt="x")
        return result.value, result["x"]

    fit = scipy.optimize.minimize(value_and_gradient, np.zeros(3), jac=True, method="L-BFGS-B")
    np.testing.assert_allclose(fit.x, [1, -2, 3], atol=1e-6)
