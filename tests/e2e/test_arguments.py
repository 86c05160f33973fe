"""Unusual arguments of the Python client."""

import math

import ml_dtypes
import mlp
import numpy as np
import pytest
from support import assert_same, fails, model, unary

import gradwire


@pytest.mark.parametrize("timeout", [math.inf, 1e300, 10**30, 2**63, 1e10])
def test_a_huge_timeout_is_none(client, timeout):
    client.put("m", unary("Neg(x)", "float32"), timeout=timeout)
    with client.stream() as stream:
        for calls in client, stream:
            assert calls.evaluate("m", {"x": [1]}, timeout=timeout)["y"] == -1


def test_a_timeout_must_be_a_number(client):
    with fails("INVALID_ARGUMENT", "timeout"):
        client.info(timeout=math.nan)


@pytest.mark.parametrize("seed", [-1, 2**64])
def test_a_seed_out_of_range(client, put, seed):
    with fails("INVALID_ARGUMENT", "seed must be from 0"):
        client.train(put(mlp.network()), mlp.data(), loss=mlp.CROSS_ENTROPY, seed=seed)


def test_a_misspelt_or_missing_training_option(client, network):
    with pytest.raises(TypeError, match="'epoch'"):
        client.train(network, mlp.data(), loss=mlp.CROSS_ENTROPY, epoch=3)
    with pytest.raises(TypeError, match="'loss'"):
        client.train_online(network, [mlp.data()])


def test_bfloat16(client, put, tmp_path):
    def array(*numbers):
        return np.array(numbers, ml_dtypes.bfloat16)

    text = "(bfloat16[N] x) => (bfloat16[N] y) { y = Mul(x, w) total = ReduceSum(y) }"
    graph = put(model(text, w=array(3)))
    assert client.describe(graph).inputs["x"].dtype == ml_dtypes.bfloat16
    for x in array(2.0**100, -0.5), [2.0**100, -0.5], list(array(2.0**100, -0.5)):
        assert_same(client.evaluate(graph, {"x": x}), {"y": array(3 * 2.0**100, -1.5)})
    client.train(graph, {"x": array(1, 3)}, loss="total", optimizer=gradwire.SGD(lr=0.5))
    exported = client.export(graph, tmp_path / "m.onnx")
    assert_same(client.weights(put(exported.path)), {"w": array(1)})
