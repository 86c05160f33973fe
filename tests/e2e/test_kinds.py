"""Each kind of derivative, against closed forms."""

import mlp
import numpy as np
import pytest
from forms import check_every_kind, diagonals
from support import QUADRATIC, assert_close, fails, normal, typed

SINE = """(T[3] x, T unused) => (T[2] y) {
    z = MatMul(w, x)
    y = Sin(z)
}"""


@pytest.fixture
def sine(put, dtype):
    """The graph y = sin(w x), its inputs, and w and x in float64."""
    w, x = normal(2, 3, dtype=dtype), normal(3, dtype=dtype, seed=5)
    return put(typed(SINE, dtype, {"w": w})), {"x": x}, w.astype("float64"), x.astype("float64")


def test_for_an_input(client, sine, dtype):
    graph, inputs, w, x = sine
    z = w @ x
    derivatives = [
        np.sin(z),
        np.einsum("i,ia->ia", np.cos(z), w),
        np.einsum("i,ia,ib->iab", -np.sin(z), w, w),
        np.einsum("i,ia,ib,ic->iabc", -np.cos(z), w, w, w),
        np.einsum("i,ia,ib,ic,id->iabcd", np.sin(z), w, w, w, w),
    ]
    check_every_kind(client, graph, inputs, "x", derivatives, dtype)


def test_for_a_weight(client, sine, dtype):
    graph, inputs, w, x = sine
    value, first, second = diagonals(np.sin(w @ x), np.cos(w @ x), -np.sin(w @ x))
    derivatives = [
        value,
        np.einsum("ij,a->ija", first, x),
        np.einsum("ijk,a,b->ijakb", second, x, x),
    ]
    check_every_kind(client, graph, inputs, "w", derivatives, dtype)


def test_for_an_inner_tensor(client, sine, dtype):
    graph, inputs, w, x = sine
    z = w @ x
    derivatives = diagonals(np.sin(z), np.cos(z), -np.sin(z), -np.cos(z))
    check_every_kind(client, graph, inputs, "z", derivatives, dtype)


def test_for_an_inner_tensor_and_what_it_comes_from(client, sine, dtype):
    graph, inputs, w, x = sine
    result = client.gradient(graph, inputs, wrt=["z", "x"])
    assert_close(result["z"], np.cos(w @ x), dtype)
    assert_close(result["x"], np.cos(w @ x) @ w, dtype)


def test_of_an_inner_tensor_an_input_and_a_weight(client, sine, dtype):
    graph, inputs, w, _ = sine
    assert_close(client.jacobian(graph, inputs, of="z", wrt="x")["x"], w, dtype)
    assert_close(client.jacobian(graph, inputs, of="x", wrt="x")["x"], np.eye(3), dtype)
    assert_close(client.gradient(graph, {}, of="w", wrt="w")["w"], np.ones((2, 3)), dtype)
    assert_close(client.jacobian(graph, inputs, of="z", wrt="y")["y"], np.zeros((2, 2)), dtype)


def test_mixed_derivatives_and_hessian_blocks(client, sine, dtype):
    graph, inputs, w, x = sine
    z, rows, columns = w @ x, np.eye(2), np.eye(3)
    xw = np.einsum("i,ia,ij,c->iajc", -np.sin(z), w, rows, x)
    xw += np.einsum("i,ij,ac->iajc", np.cos(z), rows, columns)
    hessian = client.hessian(graph, inputs, wrt=["x", "w"])
    assert (list(hessian), hessian.version) == ([("x", "x"), ("x", "w"), ("w", "x"), ("w", "w")], 1)
    assert_close(hessian["x", "w"], xw, dtype)
    assert_close(hessian["w", "x"], xw.transpose(0, 2, 3, 1), dtype)

    v = normal(2, 3, dtype=dtype, seed=3)
    product = client.hvp(graph, inputs, tangents={"w": v}, wrt="x")
    assert_close(product["x"], np.einsum("iajc,jc->a", xw, v), dtype)

    half = np.einsum("i,ia,ij,bc->iabjc", -np.sin(z), w, rows, columns)
    xxw = np.einsum("i,ia,ib,ij,c->iabjc", -np.cos(z), w, w, rows, x) + half + half.swapaxes(1, 2)
    assert_close(client.derivative(graph, inputs, wrt=["x", "x", "w"]).tensor, xxw, dtype)


def test_tangents_of_several_tensors_add_up(client, sine, dtype):
    graph, inputs, w, x = sine
    dx, dw = normal(4, 3, dtype=dtype, seed=1), normal(4, 2, 3, dtype=dtype, seed=2)
    result = client.jvp(graph, inputs, tangents={"x": dx, "w": dw})
    assert_close(result.tangent, np.cos(w @ x) * (dx @ w.T + dw @ x), dtype)


def test_lists_and_scalars_take_the_dtype_of_their_tensor(client, sine, dtype):
    graph, _, w, _ = sine
    inputs, slope = {"x": [1, 0, 0], "unused": 7}, np.cos(w[:, 0])
    for tangents, expected in [
        ({"x": [0, 1, 0], "unused": 2}, slope * w[:, 1]),
        ({"x": np.eye(3).tolist()}, slope * w.T),
        ({"w": [[1, 0, 0], [1, 0, 0]]}, slope),
        ({"z": [1, 2]}, slope * [1, 2]),
    ]:
        assert_close(client.jvp(graph, inputs, tangents=tangents).tangent, expected, dtype)
    result = client.gradient(graph, inputs, wrt="z", cotangent=[[1, 0], [0, 1]])
    assert_close(result["z"], np.diag(slope), dtype)


def test_hessian_blocks_of_names_with_commas(client, put):
    product = typed('(T "a,a", T a) => (T y) { s = Mul(a, a) y = Mul("a,a", s) }')
    result = client.hessian(put(product), {"a,a": 3, "a": 5}, wrt=["a,a", "a"])
    assert result == {("a,a", "a,a"): 0, ("a,a", "a"): 10, ("a", "a,a"): 10, ("a", "a"): 6}


def test_per_example_gradients(client, put, dtype):
    graph, weights = put(mlp.network(dtype)), mlp.initial_weights(dtype)
    x, cotangent = normal(6, 5, dtype=dtype), normal(6, 3, dtype=dtype, seed=1)
    wrt = ["w1", "b2", "x"]
    result = client.gradient(graph, {"x": x}, wrt=wrt, cotangent=cotangent, per_example=True)
    alone = [mlp.backward(weights, x[[i]], cotangent[[i]]) for i in range(6)]
    assert_close(result.value, mlp.forward(weights, x)[1], dtype)
    assert_close(result["w1"], np.stack([one["w1"] for one in alone]), dtype)
    assert_close(result["b2"], cotangent, dtype)
    assert_close(result["x"], np.concatenate([one["x"] for one in alone]), dtype)


def test_per_example_gradients_of_a_loss_that_averages_its_batch(client, put, dtype):
    x = normal(6, 5, dtype=dtype)
    y = mlp.forward(mlp.initial_weights(dtype), x)[1]
    graph = put(mlp.network(dtype))
    result = client.gradient(graph, {"x": x}, of="mean_square", wrt="b2", per_example=True)
    assert_close(result.value, np.mean(y**2, axis=1), dtype)
    assert_close(result["b2"], 2 * y / 3, dtype)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("jacobian", {"mode": "forward"}),
        ("jacobian", {"mode": "reverse"}),
        ("hessian", {}),
        ("derivative", {"wrt": ["x"] * 4}),
    ],
)
def test_a_result_too_large_is_refused(client, put, kind, options):
    graph, ones = put(QUADRATIC), np.ones(200_000)  # The Jacobian alone would take 320 GB.
    with fails("RESOURCE_EXHAUSTED", graph):
        getattr(client, kind)(graph, {"x": ones, "y": ones}, timeout=30, **{"wrt": "x"} | options)
    assert client.hessian(graph, {"x": [1], "y": [1]}, wrt="x")["x", "x"] == 8


BAD, MISSING = "INVALID_ARGUMENT", "NOT_FOUND"


@pytest.mark.parametrize(
    ("kind", "options", "code", "mentions"),
    [
        ("jacobian", {"wrt": "ghost"}, MISSING, ["'ghost'"]),
        ("jacobian", {"wrt": "x", "mode": "sideways"}, BAD, ["sideways", "forward"]),
        ("jacobian", {"wrt": "x", "version": 2}, MISSING, ["version 2"]),
        ("hessian", {"wrt": ["x", "x"]}, BAD, ["'x'", "twice"]),
        ("jvp", {"tangents": {}}, BAD, ["tangents"]),
        ("jvp", {"tangents": {"ghost": [1]}}, MISSING, ["'ghost'"]),
        ("jvp", {"tangents": {"x": np.ones(4)}}, BAD, ["'x'", "[3]", "[4]"]),
        ("hvp", {"tangents": {"x": np.ones(3, "f4")}}, BAD, ["'x'", "float32", "float64"]),
        ("jvp", {"tangents": {"x": np.ones((2, 3)), "z": np.ones((5, 2))}}, BAD, ["'x'", "'z'"]),
        ("derivative", {"wrt": []}, BAD, ["wrt"]),
        ("derivative", {"wrt": ["x"] * 17}, BAD, ["17", "16"]),
        ("gradient", {"wrt": "w", "per_example": True}, BAD, ["first axis"]),
    ],
)
def test_faults(client, put, kind, options, code, mentions):
    graph = put(typed(SINE, weights={"w": normal(2, 3)}))
    with fails(code, *mentions):
        getattr(client, kind)(graph, {"x": normal(3)}, **options)
