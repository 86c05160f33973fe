from concurrent.futures import ThreadPoolExecutor

import mlp
import numpy as np
import pytest
from support import FLOATS, INTEGERS, assert_close, assert_same, model, normal, onnx_type


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_network_matches_numpy(client, put, dtype):
    x = normal(33, 5, dtype=dtype)
    result = client.evaluate(put(mlp.network(dtype)), {"x": x})
    assert (list(result), result.version) == (["y"], 1)
    assert_close(result["y"], mlp.forward(mlp.initial_weights(dtype), x)[1], dtype)


def test_outputs_may_be_any_tensors(client, put):
    graph, x = put(mlp.network()), normal(4, 5)
    result = client.evaluate(graph, {"x": x}, outputs=["hidden", "b2", "x"])
    assert list(result) == ["hidden", "b2", "x"]
    assert_close(result["hidden"], mlp.forward(mlp.initial_weights(), x)[0])
    assert_close(result["b2"], mlp.initial_weights()["b2"])
    assert_close(result["x"], x)
    assert list(client.evaluate(graph, {"x": x}, outputs="hidden")) == ["hidden"]


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_arithmetic_broadcasts(client, put, dtype):
    scalar = onnx_type(dtype)
    graph = f"""({scalar}[N, 1, 3] a, {scalar}[M, 1] b, {scalar} c)
        => ({scalar}[N, M, 3] y, bool[N, M, 3] above) {{
        product = Mul(a, b)
        y = Add(product, c)
        above = Greater(a, b)
    }}"""
    a = np.arange(6, dtype=dtype).reshape(2, 1, 3)
    b = np.arange(5, dtype=dtype).reshape(5, 1)
    c = np.array(7, dtype)
    result = client.evaluate(put(model(graph)), {"a": a, "b": b, "c": c})
    assert_same(result, {"y": a * b + c, "above": a > b})


def test_any_batch_size_in_turn_gives_what_a_fresh_server_does(client, put, fresh_server):
    graph = put(mlp.network("float32"))
    for call, rows in enumerate([10, 2, 10, 1, 0, 1000]):
        inputs = {"x": normal(rows, 5, dtype="float32", seed=call)}
        warm = client.evaluate(graph, inputs)
        expected = mlp.forward(mlp.initial_weights("float32"), inputs["x"])[1]
        assert_close(warm["y"], expected, "float32")
        fresh_server.client.put(f"cold{call}", mlp.network("float32"))
        assert_same(warm, fresh_server.client.evaluate(f"cold{call}", inputs))


def test_threads_share_a_client(client, put):
    graph = put(mlp.network())

    def check(call):
        x = normal([1, 7, 3000][call % 3], 5, seed=call)
        y = client.evaluate(graph, {"x": x})["y"]
        assert_close(y, mlp.forward(mlp.initial_weights(), x)[1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(240)))
