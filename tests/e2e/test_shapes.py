import loops
import mlp
import numpy as np
from support import fails, typed

import gradwire


def test_shapes_of_a_call_far_too_large_to_run(client, put, dtype):
    result = client.shapes(
        put(mlp.network(dtype)), {"x": (10**10, 5)}, outputs=["hidden", "mean_square"]
    )
    assert result.version == 1
    assert result == {
        "hidden": gradwire.TensorSpec(np.dtype(dtype), (10**10, 7)),
        "mean_square": gradwire.TensorSpec(np.dtype(dtype), ()),
    }


def test_a_shape_that_data_decides_is_open_until_the_data_comes(client, put):
    graph = put(typed("(T[N] x, int64[2] shape) => (T[A, B] y) { y = Reshape(x, shape) }"))
    assert client.shapes(graph, {"x": [6], "shape": [2]})["y"].shape == ("A", "B")
    assert client.shapes(graph, {"x": [6]}, values={"shape": [-1, 2]})["y"].shape == (3, 2)


def test_loops_do_not_run(client, put):
    assert client.shapes(put(loops.power()), {"x": [7], "n": []})["y"].shape == (7,)
    assert client.shapes(put(loops.spin()), {"x": [7]}, values={"last": -1})["y"].shape == (7,)


def test_it_finds_the_faults_that_evaluate_would(client, put):
    graph = put(typed("(T[M, K] a, T[L, N] b) => (T[M, N] y) { [product] y = MatMul(a, b) }"))
    for shapes, code, mentions in [
        ({"a": (2, 3), "b": (4, 5)}, "INVALID_ARGUMENT", ["'product'", "[2, 3]", "[4, 5]"]),
        ({"a": (2, 3), "b": (3,)}, "INVALID_ARGUMENT", ["'b'", "[3]"]),
        ({"a": (2, 3), "b": (3, -5)}, "INVALID_ARGUMENT", ["'b'", "-5"]),
        ({"a": (2, 3)}, "INVALID_ARGUMENT", ["'b'"]),
        ({"a": (2, 3), "b": (3, 5), "c": (1,)}, "NOT_FOUND", ["'c'"]),
    ]:
        with fails(code, graph, *mentions):
            client.shapes(graph, shapes)
