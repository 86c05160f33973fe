"""What the client takes as a tensor arrives unchanged, and comes back as an ordinary array."""

import mlp
import numpy as np
import pytest
from support import DTYPES, assert_same, fails, model, normal, unary


def echo(client, graph, x):
    return {"x": client.evaluate(graph, {"x": x})["y"]}


def extremes(dtype):
    if dtype == "bool":
        return np.array([True, False, True])
    if dtype.startswith("float"):
        info = np.finfo(dtype)
        return np.array([info.min, info.max, info.tiny, 0.1, np.inf, np.nan], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 1], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_travels_exactly(client, put, dtype):
    graph = put(unary("Identity(x)", dtype))
    x = extremes(dtype)
    big_endian = x.astype(x.dtype.newbyteorder(">"))
    for given in x, big_endian, x.tolist(), tuple(x):
        assert_same(echo(client, graph, given), {"x": x})


LAYOUTS = {
    "transposed": lambda x: x.T,
    "strided": lambda x: x[::2, 1::3],
    "reversed": lambda x: x[::-1, ::-1],
    "broadcast": lambda x: np.broadcast_to(x[0], (3, 6)),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "no rows": lambda x: x[:0],
    "no columns": lambda x: x[:, :0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_memory_layout(client, put, layout):
    x = LAYOUTS[layout](normal(4, 6, dtype="float32"))
    assert_same(echo(client, put(unary("Identity(x)", "float32", "[M, N]")), x), {"x": x})


@pytest.mark.parametrize("given", [np.array(3, "float32"), 3, 3.0, np.float64(3), np.uint8(3)])
def test_scalars_take_the_dtype_of_the_graph(client, put, given):
    graph = put(unary("Identity(x)", "float32", ""))
    assert_same(echo(client, graph, given), {"x": np.array(3, "float32")})


@pytest.mark.parametrize("given", [[[1, 2], [3, 4]], [np.ones(3), np.zeros(3)], [[], []]])
def test_lists_take_the_dtype_of_the_graph(client, put, given):
    graph = put(unary("Identity(x)", "float32", "[M, N]"))
    assert_same(echo(client, graph, given), {"x": np.array(given, "float32")})


@pytest.mark.parametrize("given", [[1.5], [128], [-129], [float("nan")]])
def test_a_list_is_never_rounded_or_wrapped_into_integers(client, put, given):
    with fails("INVALID_ARGUMENT", "'x'", "int8"):
        echo(client, put(unary("Identity(x)", "int8")), given)


def test_an_array_is_never_cast(client, put):
    with fails("INVALID_ARGUMENT", "'x'", "float32", "float64"):
        echo(client, put(unary("Identity(x)", "float32")), np.ones(3))


@pytest.mark.parametrize(
    ("given", "cause"),
    [(np.ones(2, complex), "complex128"), (None, "object"), (["1"], "U1"), ([[1], []], "array")],
)
def test_what_is_no_tensor_is_named(client, put, given, cause):
    with fails("INVALID_ARGUMENT", "'x'", cause):
        echo(client, put(unary("Identity(x)", "float32")), given)


def test_results_are_ordinary_arrays(client, put):
    graph = put(mlp.network())
    gradient = client.gradient(graph, {"x": normal(2, 5)}, of="mean_square", wrt="x")
    y = client.evaluate(graph, {"x": normal(2, 5)})["y"]
    for array in y, gradient.value, gradient["x"], client.weights(graph)["w1"]:
        assert type(array) is np.ndarray
        assert array.flags.carray  # Contiguous, aligned and writable.


def test_replies_of_one_length_are_told_apart(client, put):
    for dtype in "float32", "int32":
        graph = put(unary("Identity(x)", dtype, "[M, N]"))
        for first, shape in enumerate([(2, 3), (2, 3), (3, 2)]):
            x = np.arange(first, first + 6, dtype=dtype).reshape(shape)
            assert_same(echo(client, graph, x), {"x": x})
    client.put(graph, unary("Identity(x)", dtype, "[M, N]"))
    assert client.evaluate(graph, {"x": x}).version == 2


def test_64_megabytes_each_way(client, put):
    graph = put(unary("Mul(x, x)", "float32"))
    x = np.arange(16 << 20, dtype="float32")
    assert np.array_equal(client.evaluate(graph, {"x": x})["y"], x * x)
    gradient = client.gradient(graph, {"x": x}, wrt="x", cotangent=np.ones_like(x))
    assert np.array_equal(gradient["x"], 2 * x)


def test_a_large_model_goes_up_and_its_weights_come_back(client, put):
    weights = {"w": np.arange(4099 * 2053, dtype="float32").reshape(4099, 2053)}
    weights["b"] = np.ones(2053, "float32")
    graph = put(model("(float[N, 4099] x) => (float[N, 2053] y) { y = Gemm(x, w, b) }", **weights))
    assert_same(client.weights(graph), weights)
    last_row = np.eye(1, 4099, 4098, dtype="float32")
    assert_same(client.evaluate(graph, {"x": last_row}), {"y": weights["w"][-1:] + 1})
