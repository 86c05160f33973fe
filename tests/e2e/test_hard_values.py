"""Values that other engines have got wrong: on empty, huge or flat tensors, and by opset."""

import numpy as np
import onnx.parser
import pytest
from support import assert_close, fails, model, normal, onnx_type, typed


@pytest.fixture
def run(client, put):
    """Gives y from some nodes, on inputs of the types of the given arrays."""

    def evaluate(nodes, y="float", opset=24, **inputs):
        declared = ", ".join(f"{onnx_type(x.dtype.name)}[] {name}" for name, x in inputs.items())
        header = f'<ir_version: 10, opset_import: ["" : {opset}, "ai.onnx.ml" : 3]>'
        parsed = onnx.parser.parse_model(f"{header} g ({declared}) => ({y}[] y) {{ {nodes} }}")
        return client.evaluate(put(parsed), inputs)["y"]

    return evaluate


def floats(values):
    return np.array(values, np.float32)


@pytest.mark.parametrize(
    ("reduction", "identity"),
    {"Sum": 0, "Prod": 1, "Max": -np.inf, "Min": np.inf, "Mean": np.nan, "L2": 0}.items(),
)
def test_reducing_an_empty_axis_gives_the_identity(run, reduction, identity):
    y = run(f"y = Reduce{reduction}(x, a)", x=np.zeros((3, 0, 4), "f"), a=np.array([1]))
    np.testing.assert_array_equal(y, np.full((3, 1, 4), identity, "f"), strict=True)


def test_a_maximum_over_any_nan_is_nan(run):
    for length in 1, 2, 7, 16, 33, 100:
        x = np.where(np.eye(length), np.nan, 1).astype("f")
        assert np.isnan(run("y = ReduceMax(x, a)", x=x, a=np.array([1]))).all()


def test_softmax_follows_its_opset(run):
    x = normal(1, 10, 4, 5, dtype="float32")
    for opset, axes in (11, (1, 2, 3)), (13, 1):
        expected = np.exp(x) / np.exp(x).sum(axes, keepdims=True)
        assert_close(run("y = Softmax <axis = 1> (x)", opset=opset, x=x), expected, "float32")


def test_long_means_do_not_drift(run):
    assert run("y = ReduceMean(x)", "float16", x=np.ones(100_000, "float16")) == 1
    rows = "s = Constant <value_ints = [50000000, 1]> () e = Expand(x, s) y = ReduceMean(e)"
    assert abs(run(rows, x=floats([0.1])).item() - 0.1) < 1e-7


def test_normalising_equal_values_gives_the_bias(run):
    x, scale, bias = np.full((1, 256), 1234, "f"), np.ones(256, "f"), normal(256, dtype="float32")
    assert (run("y = LayerNormalization(x, s, b)", x=x, s=scale, b=bias) == bias).all()


def test_integer_division_by_zero_names_the_node(run):
    with fails("INVALID_ARGUMENT", "'y'", "division by zero"):
        run("y = Div(a, b)", "int64", a=np.array([1, 2]), b=np.array([1, 0]))


def test_integer_powers_wrap(run):
    y = run("y = Pow(a, b)", "int64", a=np.array([2, 3, -1, 5]), b=np.array([64, 64, -3, -1]))
    assert y.tolist() == [0, pow(3, 64, 2**64), -1, 0]


def test_products_overflow_only_where_their_result_does(run):
    assert_close(run("y = Det(x)", x=np.diag(floats([8, 0.125] * 50))), 1, "float32")
    assert run("y = ReduceProd(x)", x=floats([4, 0.25] * 128)) == 1
    assert not run("y = CumProd(x, a)", opset=26, x=floats([0] + [2] * 300), a=np.array(0)).any()


def test_a_mask_of_one_column_broadcasts_at_opset_23(run):
    q, nodes = normal(1, 1, 3, 4, dtype="float32"), "y = Attention(q, q, q, m)"
    expected = run(nodes, opset=23, q=q, m=np.ones((3, 3), bool))
    assert_close(run(nodes, opset=23, q=q, m=np.ones((3, 1), bool)), expected, "float32")


def test_a_scaler_subtracts_before_it_rounds(run):
    nodes = "y = ai.onnx.ml.Scaler <offset = [1e9], scale = [2.0]> (x)"
    assert run(nodes, x=1e9 + np.array([[1.0, -3.0]])).tolist() == [[2, -6]]


def test_a_few_elements_of_a_large_table(run):
    x, indices = normal(300, 5, dtype="float32"), np.array([[299, -2, 0], [7, 7, 7]])
    y = run("y = GatherElements(x, i)", x=x, i=indices)
    np.testing.assert_array_equal(y, np.take_along_axis(x[:, :3], indices, 0))
    with fails("INVALID_ARGUMENT", "index 300"):
        run("y = GatherElements(x, i)", x=x, i=indices + 1)


def test_batch_normalisation_equals_its_formula_at_order_three(client, put):
    signature = "(T[3, 2] x) => (T[3, 2] y)"
    numbers = {"s": [2.0, 3.0], "b": [0.5, -1.0], "epsilon": 0.25, "rows": [0]}
    whole = "y, m, v = BatchNormalization <training_mode = 1, epsilon = 0.25> (x, s, b, b, s)"
    spelled = """m = ReduceMean(x, rows) c = Sub(x, m) cc = Mul(c, c) v = ReduceMean(cc, rows)
        ve = Add(v, epsilon) d = Sqrt(ve) n = Div(c, d) ns = Mul(n, s) y = Add(ns, b)"""
    actual, expected = (
        client.derivative(
            put(typed(f"{signature} {{ {nodes} }}", **numbers)),
            {"x": normal(3, 2)},
            wrt=["x"] * 3,
            training=True,
        ).tensor
        for nodes in (whole, spelled)
    )
    assert_close(actual, expected)


def test_settings_and_the_scalars_of_tf2onnx_do_not_train(client, put):
    nodes = "a = Mul(x, w) b = Clip(a, low, high) c = Pow(b, two) y = Mul(c, half)"
    numbers = {"w": [1.0, 2.0], "low": 0.0, "high": 6.0, "two": 2.0, "half": 0.5}
    parsed = model(f"(double[2] x) => (double[2] y) {{ {nodes} }}", **numbers)
    for producer, expected in ("", {"w", "half"}), ("tf2onnx", {"w"}):
        parsed.producer_name = producer
        weights = client.describe(put(parsed)).weights
        assert {name for name, weight in weights.items() if weight.trainable} == expected
