"""Derivatives that other engines have got wrong: at kinks, zeros, overflows and high orders."""

import numpy as np
import pytest
from forms import MODES, check_every_kind, diagonals
from support import assert_close, fails, normal, typed

NUMBERS = {"zero": 0.0, "one": 1.0, "two": 2.0, "three": 3.0, "four": 4.0}
POLYNOMIALS = """(T[1] a, T[1] b) => (T[1] p) {
    aa = Mul(a, a) bb = Mul(b, b) ab = Mul(a, b)
    aa4 = Mul(four, aa) bb4 = Mul(four, bb) a2 = Mul(two, a) a3 = Mul(three, a) b2 = Mul(two, b)
    p = Add(aa4, b2) q = Add(a2, bb4) r = Add(a3, bb4)
    pair = Concat <axis = 0> (p, q)
    triple = Concat <axis = 0> (p, r, ab)
}"""


@pytest.mark.parametrize("mode", MODES)
def test_jacobians_of_polynomials(client, put, dtype, mode):
    graph, a, b = put(typed(POLYNOMIALS, dtype, **NUMBERS)), 3, 5
    for of, expected in {
        "p": [[8 * a, 2]],
        "pair": [[8 * a, 2], [2, 8 * b]],
        "triple": [[8 * a, 2], [3, 8 * b], [b, a]],
    }.items():
        result = client.jacobian(graph, {"a": [a], "b": [b]}, of=of, wrt=["a", "b"], mode=mode)
        assert_close(np.hstack([result["a"], result["b"]]), expected, dtype)


# The nodes from x to y, the point, and there y and its derivatives.
POINTS = {
    "sine squared": ("s = Sin(x) y = Pow(s, two)", 0, [0, 0, 2, 0, -8]),
    "sine times itself": ("s = Sin(x) y = Mul(s, s)", 0, [0, 0, 2, 0, -8]),
    "an overflow that is not selected": (
        "c = LessOrEqual(x, zero) e = Exp(x) l = Add(one, x) y = Where(c, e, l)",
        100,
        [101, 1, 0],
    ),
    "softplus": ("y = Softplus(x)", 0, [np.log(2), 0.5, 0.25, 0]),
    "fourth power": ("y = Pow(x, four)", 0, [0, 0, 0, 0, 24, 0]),
    "squared norm": (
        "n = ReduceL2 <keepdims = 0> (x) y = Pow(n, two)",
        [0, 0, 0],
        [0, np.zeros(3), 2 * np.eye(3)],
    ),
    "a spelled-out norm times itself": (
        "s = ReduceSumSquare <keepdims = 0> (x) n = Sqrt(s) y = Mul(n, n)",
        [0, 0, 0],
        [0, np.zeros(3), 2 * np.eye(3)],
    ),
    "a product with a zero": (
        "y = ReduceProd <keepdims = 0> (x)",
        [0, 2, 3],
        [0, [6, 0, 0], [[0, 3, 2], [3, 0, 0], [2, 0, 0]]],
    ),
    "relu": ("y = Relu(x)", [-1, 0, 1], diagonals([0, 0, 1], [0, 0, 1], 0)),
    "abs": ("y = Abs(x)", [-1, 0, 1], diagonals([1, 0, 1], [-1, 0, 1], 0)),
    "clip": ("y = Clip(x, zero, one)", [0, 1, 2], diagonals([0, 1, 1], [1, 1, 0], 0)),
    "a tie of two": ("y = Min(x, one)", [0, 1, 2], diagonals([0, 1, 1], [1, 0.5, 0], 0)),
    "a tie in a reduction": ("y = ReduceMax <keepdims = 0> (x)", [2, 1, 2], [2, [0.5, 0, 0.5]]),
}


@pytest.mark.parametrize("case", POINTS)
def test_at_a_hard_point(client, put, dtype, case):
    nodes, x, derivatives = POINTS[case]
    graph = put(typed(f"(T[] x) => (T[] y) {{ {nodes} }}", dtype, **NUMBERS))
    check_every_kind(client, graph, {"x": np.array(x, dtype)}, "x", derivatives, dtype)


@pytest.mark.parametrize("mode", MODES)
def test_a_spelled_out_sigmoid_whose_exponential_overflows(client, put, mode):
    sigmoid = "(T x) => (T y) { n = Neg(x) e = Exp(n) d = Add(one, e) y = Div(one, d) }"
    result = client.jacobian(
        put(typed(sigmoid, "float32", one=1.0)), {"x": -100}, wrt="x", mode=mode
    )
    assert 0 <= result["x"] < np.finfo("float32").tiny


@pytest.mark.parametrize("mode", MODES)
def test_mixed_derivatives_of_a_zeroth_power(client, put, dtype, mode):
    graph = put(typed("(T x, T p) => (T y) { y = Pow(x, p) }", dtype))
    result = client.hessian(graph, {"x": 23, "p": 0}, wrt=["x", "p"], mode=mode)
    assert_close(result["x", "p"], 1 / 23, dtype)
    assert_close(result["p", "x"], 1 / 23, dtype)


@pytest.mark.parametrize("indices", [[0, 0], [-3, 0]])
@pytest.mark.parametrize("source", ["Identity(constant)", "Identity(given)", "Sub(next, step)"])
def test_repeated_indices_add_up(client, put, dtype, indices, source):
    gather = f"""(T[3] x, int64[2] given) => (T[2] y) {{
        next = Add(given, step)
        indices = {source}
        y = Gather(x, indices)
    }}"""
    graph = put(typed(gather, dtype, constant=indices, step=1))
    inputs = {"x": [1, 2, 3], "given": indices}
    result = client.gradient(graph, inputs, wrt="x", cotangent=[0.2, 0.3])
    assert_close(result["x"], [0.5, 0, 0], dtype)


LAYER_NORM = """(T[2, 4] x) => (T[2, 4] y, T[2, 4] spelled) {
    y = LayerNormalization <epsilon = 0.125> (x, scale, bias)
    mean = ReduceMean(x, last) centred = Sub(x, mean)
    square = Mul(centred, centred) variance = ReduceMean(square, last)
    padded = Add(variance, epsilon) deviation = Sqrt(padded)
    unit = Div(centred, deviation) scaled = Mul(unit, scale) spelled = Add(scaled, bias)
}"""


def test_layer_norm_equals_its_spelled_out_form_at_order_3(client, put, dtype):
    weights = {"scale": normal(4, dtype="float32", seed=1), "bias": normal(4, dtype="float32")}
    graph, reference = (
        put(typed(LAYER_NORM, t, weights, last=[-1], epsilon=0.125)) for t in (dtype, "float64")
    )
    inputs = {"x": normal(2, 4, dtype="float32").tolist()}

    def spelled(*wrt):
        return client.derivative(reference, inputs, of="spelled", wrt=wrt)

    derivatives = [spelled("x").value] + [spelled(*["x"] * order).tensor for order in (1, 2, 3)]
    check_every_kind(client, graph, inputs, "x", derivatives, dtype)
    mixed = client.derivative(graph, inputs, of="y", wrt=["x", "scale", "x"])
    assert_close(mixed.tensor, spelled("x", "scale", "x").tensor, dtype)


ATTENTION = """(T[N, 3] q, T[4, 3] k, T[4, 2] v, T[N, 4] mask) => (T[N, 2] y) {
    scores = Gemm <transB = 1> (q, k)
    masked = Add(scores, mask)
    weights = Softmax(masked)
    undefined = IsNaN(weights)
    safe = Where(undefined, zero, weights)
    y = MatMul(safe, v)
}"""


@pytest.mark.parametrize("mode", MODES)
def test_a_fully_masked_attention_row_adds_nothing(client, put, dtype, mode):
    graph = put(typed(ATTENTION, dtype, zero=0.0))
    q, mask = normal(2, 3, dtype=dtype), np.array([[0, 0, -np.inf, 0], [-np.inf] * 4], dtype)
    memory = {"k": normal(4, 3, dtype=dtype, seed=1), "v": normal(4, 2, dtype=dtype, seed=2)}
    both, first = (
        client.jacobian(
            graph, {"q": q[:n], "mask": mask[:n], **memory}, wrt=["q", *memory], mode=mode
        )
        for n in (2, 1)
    )
    for name, jacobian in both.items():
        assert np.isfinite(jacobian).all(), name
        assert not jacobian[1].any(), name
    for name in memory:
        assert_close(both[name][:1], first[name], dtype)
    assert_close(both["q"][:1, :, :1], first["q"], dtype)


def test_a_tensor_that_the_output_does_not_depend_on(client, put, dtype):
    graph = put(typed("(T x, T[2] other, int32 n) => (T y) { y = Neg(x) }", dtype))
    inputs = {"x": 1, "other": [1, 2], "n": 3}
    check_every_kind(client, graph, inputs, "other", [-1, np.zeros(2), np.zeros((2, 2))], dtype)
    for call in client.gradient, client.jacobian, client.hessian, client.derivative:
        with fails("INVALID_ARGUMENT", "'n'", "integer"):
            call(graph, inputs, wrt="n")
