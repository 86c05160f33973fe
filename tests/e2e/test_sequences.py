"""Sequences, against ONNX's reference implementation and finite differences."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support import assert_close, fails, normal, typed

X = normal(5, 2)
INTEGERS = {"zero": 0, "one": 1, "two": 2, "last": -1, "sizes": [1, 4], "yes": True}


def test_a_position_of_one_element_is_a_scalar(client, put):
    body = "j = Unsqueeze(i, axes) e = SequenceAt(rows, j) t = SequenceInsert(s, e)"
    nodes = f"axes = Constant<value_ints = [0]>() rows = SequenceConstruct(x, x) {loop(body)}"
    assert_close(client.evaluate(put(with_sequences(nodes)), {"x": X, "n": 2})["y"], np.tile(X, 3))


def with_sequences(nodes):
    return typed(f"(T[N, 2] x, int64 n) => (T[] y) {{ {nodes} }}", **INTEGERS)


def loop(body):
    """Carries the sequence s through n trips, from one that holds x. The body makes t of it."""
    return f"""first = SequenceConstruct(x)
        all = Loop(n, yes, first) <body = b (int64 i, bool go, seq(double[]) s) => (on, t) {{
            on = Identity(go)
            {body}
        }}>
        y = ConcatFromSequence<axis = 1>(all)"""


GRAPHS = {
    "a list of unlike shapes": """
        e = SequenceEmpty<dtype = 11>()  a = SequenceInsert(e, x)  row = Gather(x, sizes)
        b = SequenceInsert(a, row, zero)  s = Sin(x)  c = SequenceInsert(b, s, last)
        d = SequenceErase(c)  y = ConcatFromSequence<axis = 0>(d)""",
    "stacked": """
        s = Sin(x)  a = SequenceConstruct(x, s)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(a)""",
    "even pieces": "s = SplitToSequence(x, two) y = SequenceAt(s, one)",
    "the last short piece": "s = SplitToSequence(x, two) y = SequenceAt(s, last)",
    "listed pieces": "s = SplitToSequence(x, sizes) y = SequenceAt(s, one)",
    "pieces joined": """
        s = SplitToSequence(x, two)  t = SequenceInsert(s, x)
        y = ConcatFromSequence<axis = 0>(t)""",
    "unbound": "s = SplitToSequence<axis = 1, keepdims = 0>(x) y = ConcatFromSequence<axis = 0>(s)",
    "positions from data": """
        s = SplitToSequence(x)  a = SequenceAt(s, n)  b = Sin(a)  t = SequenceInsert(s, b, n)
        u = SequenceErase(t, one)  y = ConcatFromSequence<axis = 1>(u)""",
    "length": """
        s = SplitToSequence(x, two)  l = SequenceLength(s)  f = Cast<to = 11>(l)  y = Mul(x, f)""",
    "a loop appends": loop(
        """f = Cast<to = 11>(i)  a = Mul(x, f)  b = Sin(a)
        r = SequenceInsert(s, a)  t = SequenceInsert(r, b)"""
    ),
    "a loop reads what it appended": loop(
        "a = SequenceAt(s, last) b = Sin(a) t = SequenceInsert(s, b)"
    ),
    "a loop indexes": "rows = SplitToSequence(x) "
    + loop("a = SequenceAt(rows, i) b = Mul(a, x) t = SequenceInsert(s, b)"),
    "a branch appends": loop(
        """c = Equal(i, one)
        t = If(c) <then_branch = p () => (u) { a = Sin(x) u = SequenceInsert(s, a) },
                   else_branch = q () => (v) { v = Identity(s) }>"""
    ),
}


@pytest.mark.parametrize("n", [0, 3])
@pytest.mark.parametrize("name", GRAPHS)
def test_values_and_derivatives(client, put, name, n):
    proto = with_sequences(GRAPHS[name])
    graph, reference = put(proto), ReferenceEvaluator(proto)

    def run(x):
        return reference.run(None, {"x": x, "n": np.array(n)})[0]

    direction = normal(5, 2, seed=1)
    slope = (run(X + 1e-6 * direction) - run(X - 1e-6 * direction)) / 2e-6
    for mode in "forward", "reverse":
        result = client.jacobian(graph, {"x": X, "n": n}, wrt="x", mode=mode)
        assert_close(result.value, run(X))
        np.testing.assert_allclose(np.tensordot(result["x"], direction), slope, atol=1e-8)


def test_a_loop_that_only_appends_keeps_no_copies(small_server):
    # A copy of the sequence for each trip would be a hundred times this server's limit.
    small_server.client.put("appends", with_sequences(loop("t = SequenceInsert(s, x)")))
    result = small_server.client.gradient("appends", {"x": X, "n": 7000}, wrt="x")
    assert_close(result["x"], np.full_like(X, 7001))
    small_server.client.delete("appends")


@pytest.mark.parametrize(
    ("nodes", "code", "mention"),
    [
        ("y = SequenceConstruct(x)", "UNIMPLEMENTED", "'y' is a sequence"),
        ("s = SequenceConstruct(x) y = Neg(s)", "INVALID_ARGUMENT", "'s' is a sequence"),
        ("y = SequenceAt(x, n)", "INVALID_ARGUMENT", "makes 'x' a sequence"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, n)", "INVALID_ARGUMENT", "out of range"),
        ("s = SequenceEmpty() y = ConcatFromSequence<axis = 0>(s)", "INVALID_ARGUMENT", "empty"),
        ("s = SplitToSequence(x, zero) y = SequenceAt(s, n)", "INVALID_ARGUMENT", "cannot split"),
        (
            loop("a = SequenceAt(s, last) b = Gather(a, sizes) t = SequenceInsert(s, b)"),
            "UNIMPLEMENTED",
            "elements of one type",
        ),
    ],
)
def test_faults(client, put, nodes, code, mention):
    with fails(code, mention):
        client.evaluate(put(with_sequences(nodes)), {"x": X, "n": 3})
