"""If, Loop, Scan and a model's own functions: values, every derivative, training and limits."""

import loops
import numpy as np
import pytest
from forms import check_every_kind, diagonals, power
from support import FUNCTION, assert_close, eventually, fails, normal, typed

import gradwire
from gradwire import _proto as pb

X = np.array([0.75, -1.25])


def test_three_to_the_fourth_under_if_inside_loop(client, put, dtype):
    result = client.gradient(put(loops.power(dtype)), {"x": [3], "n": 4}, wrt="x")
    assert (result.value, result["x"]) == (81, 108)


def test_every_kind_follows_the_number_of_trips(client, put, dtype):
    graph = put(loops.power(dtype))
    for n in 5, 0, 2, 5:
        inputs = {"x": X.astype(dtype), "n": n}
        check_every_kind(client, graph, inputs, "x", diagonals(*power(X, n)), dtype)


def test_only_the_branch_taken_runs(client, put, dtype):
    branches = """(T[2] x, bool cube, int64[2] indices) => (T[2] y) {
        y = If(cube) <then_branch = a () => (T[2] c) { s = Mul(x, x) c = Mul(s, x) },
                      else_branch = b () => (T[2] g) { [pick] g = Gather(x, indices) }>
    }"""
    graph = put(typed(branches, dtype))
    inputs = {"x": X.astype(dtype), "cube": True, "indices": [7, 7]}
    check_every_kind(client, graph, inputs, "x", diagonals(*power(X, 3)), dtype)
    with fails("INVALID_ARGUMENT", "'pick'", "7"):
        client.evaluate(graph, inputs | {"cube": False})
    swapped = inputs | {"cube": False, "indices": [1, 0]}
    check_every_kind(client, graph, swapped, "x", [X[::-1], [[0, 1], [1, 0]]], dtype)


def multiply_until(count, condition, dtype):
    """Multiplies by x until the product passes 20. The scan outputs are the products and trips."""
    graph = f"""(T x, int64 n, bool start) => (T y, T[K, 2] products, int64[K] trips) {{
        y, products, trips = Loop({count}, {condition}, x) <
            body = trip (int64 i, bool go, T p) => (bool more, T q, T[2] row, int64 number) {{
                q = Mul(p, x)
                more = Less(q, bound)
                row = Expand(q, pair)
                number = Identity(i)
            }}>
    }}"""
    return typed(graph, dtype, bound=20.0, pair=[2])


@pytest.mark.parametrize(
    ("count", "condition", "n", "trips"),
    [
        ("n", '""', 3, 3),
        ('""', "start", 0, 7),
        ("n", "start", 3, 3),
        ("n", "start", 50, 7),
        ('""', '""', 0, 7),
    ],
)
def test_a_loop_ends_by_its_count_or_its_condition(client, put, dtype, count, condition, n, trips):
    graph, inputs = put(multiply_until(count, condition, dtype)), {"x": 1.5, "n": n, "start": True}
    check_every_kind(client, graph, inputs, "x", power(1.5, trips + 1), dtype)
    assert client.evaluate(graph, inputs)["trips"].tolist() == list(range(trips))
    result = client.jacobian(graph, inputs, of="products", wrt="x")
    rows = np.array([power(1.5, trip + 2) for trip in range(trips)])
    assert_close(result.value, rows[:, [0, 0]], dtype)
    assert_close(result["x"], rows[:, [1, 1]], dtype)


@pytest.mark.parametrize("never", [{"n": 0, "start": True}, {"n": 5, "start": False}])
def test_a_loop_with_no_trips(client, put, dtype, never):
    graph, inputs = put(multiply_until("n", "start", dtype)), {"x": 1.5, **never}
    result = client.evaluate(graph, inputs)
    assert (result["products"].shape, result["trips"].shape) == ((0, 2), (0,))
    check_every_kind(client, graph, inputs, "x", power(1.5, 1), dtype)
    assert client.gradient(graph, inputs, of="products", wrt="x")["x"] == 0


def test_each_trip_of_a_long_loop_outputs_its_own_number(client, put):
    graph = put(multiply_until("n", "start", "float64"))
    trips = client.evaluate(graph, {"x": 1, "n": 1003, "start": True})["trips"]
    assert trips.tolist() == list(range(1003))


def test_a_carried_value_may_grow(client, put, dtype):
    powers = """(T x, int64 n) => (T[K] y) {
        y = Loop(n, "", one) <body = trip (int64 i, bool go, T[K] p) => (bool more, T[L] q) {
            more = Identity(go)
            higher = Mul(p, x)
            q = Concat <axis = 0> (one, higher)
        }>
    }"""
    graph = put(typed(powers, dtype, one=[1.0]))
    derivatives = np.transpose([power(1.5, n) for n in range(5)])
    check_every_kind(client, graph, {"x": 1.5, "n": 4}, "x", derivatives, dtype)


def test_each_trip_reads_a_row_of_a_captured_tensor(client, put, dtype):
    squares = """(T[N, 3] x, int64 n) => (T[3] y) {
        y = Loop(n, "", zeros) <body = trip (int64 i, bool go, T[3] a) => (bool more, T[3] b) {
            more = Identity(go)
            row = Gather(x, i)
            square = Mul(row, row)
            b = Add(a, square)
        }>
    }"""
    graph, x = put(typed(squares, dtype, zeros=np.zeros(3))), normal(3000, 3, dtype=dtype)
    result = client.gradient(graph, {"x": x, "n": 2001}, wrt="x")
    assert_close(result["x"], np.concatenate([2 * x[:2001], np.zeros((999, 3))]), dtype)


def test_scan(client, put, dtype):
    horner = """(T x, T[N] coefficients) => (T y, T[N] partial) {
        y, partial = Scan(zero, coefficients) <num_scan_inputs = 1, scan_input_directions = [1],
            body = step (T a, T c) => (T b, T out) {
                scaled = Mul(a, x)
                b = Add(scaled, c)
                out = Identity(b)
            }>
    }"""
    graph, coefficients = put(typed(horner, dtype, zero=0.0)), [2, -1, 3, 5, 4]
    inputs, polynomial = (
        {"x": 1.5, "coefficients": coefficients},
        np.polynomial.Polynomial(coefficients),
    )
    check_every_kind(
        client, graph, inputs, "x", [polynomial.deriv(k)(1.5) for k in range(4)], dtype
    )
    check_every_kind(
        client, graph, inputs, "coefficients", [polynomial(1.5), 1.5 ** np.arange(5)], dtype
    )
    assert_close(client.evaluate(graph, inputs)["partial"], [4, 11, 19.5, 28.25, 44.375], dtype)


def test_loops_nest_through_functions(client, put, dtype):
    nested = f"""(T x, int64 n) => (T y) {{
        y = Loop(n, "", x) <body = outer (int64 i, bool go, T a) => (bool more, T b) {{
            more = Identity(go)
            b = local.MultiplyOften(a, x, i)
        }}>
    }}
    {FUNCTION} MultiplyOften (start, factor, count) => (end) {{
        end = Loop(count, "", start) <body = inner (int64 j, bool on, T p) => (bool again, T q) {{
            again = Identity(on)
            q = local.Times(p, factor)
        }}>
    }}
    {FUNCTION} Times (a, b) => (c) {{ c = Mul(a, b) }}"""
    inputs = {"x": 1.25, "n": 4}
    check_every_kind(
        client, put(typed(nested, dtype)), inputs, "x", power(1.25, 1 + 0 + 1 + 2 + 3), dtype
    )


# Three times over, x is multiplied by w if its sum is positive, and otherwise moved by the bias.
GATED = """(T[N, 2] x) => (T[N, 2] y) {
    total = ReduceSum <keepdims = 0> (x)
    positive = Greater(total, zero)
    y = Loop(three, "", x) <body = trip (int64 i, bool go, T[N, 2] a) => (bool more, T[N, 2] b) {
        more = Identity(go)
        b = If(positive) <then_branch = scale () => (T[N, 2] c) { c = Mul(a, w) },
                          else_branch = shift () => (T[N, 2] d) { d = Add(a, bias) }>
    }>
}"""


def gated(dtype):
    return typed(GATED, dtype, {"w": [1.0, 0.75], "bias": [0.0, 0.0]}, zero=0.0, three=3)


def test_each_example_takes_its_own_branch(client, put, dtype):
    x = np.array([[1, 2], [-1, -2], [3, -1]], dtype)
    result = client.gradient(put(gated(dtype)), {"x": x}, wrt=["w", "bias"], per_example=True)
    positive = x.sum(axis=1, keepdims=True) > 0
    assert_close(result["w"], positive * 3 * x * np.array([1, 0.75]) ** 2, dtype)
    assert_close(result["bias"], ~positive * np.full(2, 3), dtype)


def test_train_through_loop_and_if(client, put, dtype):
    graph, x = put(gated(dtype)), normal(12, 2, dtype=dtype) / 2
    target = np.where(x.sum(axis=1, keepdims=True) > 0, 2 * x, x + 1)
    w, bias, rate = np.array([1, 0.75]), np.zeros(2), 0.05
    for row, wanted in zip(x, target, strict=True):
        if row.sum() > 0:
            w = w - rate * (row * w**3 - wanted) * 3 * row * w**2
        else:
            bias = bias - rate * (row + 3 * bias - wanted) * 3

    loss, sgd = gradwire.MeanSquaredError("y", "target"), gradwire.SGD(lr=rate)
    data = {"x": x, "target": target}
    client.train(graph, data, loss=loss, optimizer=sgd, batch_size=1, shuffle=False)
    assert_close(client.weights(graph)["w"], w, dtype)
    assert_close(client.weights(graph)["bias"], bias, dtype)


def calls_ended(server, graph):
    lines = server.metrics().splitlines()
    counts = [x for x in lines if x.startswith("gradwire_requests_total") and f'"{graph}"' in x]
    return sum(int(line.split()[-1]) for line in counts if "PutGraph" not in line)


@pytest.mark.parametrize("kind", ["evaluate", "gradient", "streamed"])
def test_a_deadline_stops_an_endless_loop(server, client, put, kind):
    graph = put(loops.spin())
    with client.stream() as stream, fails("DEADLINE_EXCEEDED"):
        {
            "evaluate": lambda: client.evaluate(graph, loops.ENDLESS, timeout=0.2),
            "gradient": lambda: client.gradient(graph, loops.ENDLESS, wrt="x", timeout=0.2),
            "streamed": lambda: stream.evaluate(graph, loops.ENDLESS, timeout=0.2),
        }[kind]()
    eventually(lambda: calls_ended(server, graph) >= 1)


def test_cancellation_stops_an_endless_loop(server, channel, put):
    graph = put(loops.spin())
    inputs = [{"name": "x", "values": loops.ENDLESS["x"]}, {"name": "last", "int_values": [-1]}]
    request = pb.EvaluateRequest(graph=graph, inputs=inputs).SerializeToString()

    def plans():
        return [line for line in server.metrics().splitlines() if "cache_misses" in line]

    before = plans()
    call = channel.unary_unary("/gradwire.v1.Gradwire/Evaluate").future(request)
    eventually(lambda: plans() != before)
    assert calls_ended(server, graph) == 0
    call.cancel()
    eventually(lambda: calls_ended(server, graph) == 1)


def test_an_endless_loop_hits_the_limit_on_trips(small_server):
    client = small_server.client
    limit = client.info().limits["max_loop_trips"]
    client.put("spin", loops.spin())
    assert 0 < client.evaluate("spin", {"x": [1], "last": limit - 1})["y"] < 0.01
    for last in limit, -1:
        with fails("RESOURCE_EXHAUSTED", "'spin'", str(limit), "trips"):
            client.evaluate("spin", {"x": [1], "last": last})
    with fails("RESOURCE_EXHAUSTED", str(limit), "trips"):
        client.gradient("spin", {"x": [1], "last": -1}, wrt="x")


def test_a_tape_past_the_memory_limit_is_recomputed(small_server):
    client, x, trips = small_server.client, np.linspace(0.1, 1, 2048), 4000
    assert trips * x.nbytes > 3 * client.info().limits["max_call_bytes"]
    client.put("spin", loops.spin())
    result = client.gradient("spin", {"x": x, "last": trips - 1}, wrt="x")
    slope = 1
    for _ in range(trips):
        x, slope = np.sin(x), slope * np.cos(x)
    assert_close(result.value, x)
    assert_close(result["x"], slope)


def test_a_fault_inside_a_loop_names_the_nodes(client, put):
    overrun = """(T[3] x, int64 n) => (T[N] y) {
        [walk] y = Loop(n, "") <body = trip (int64 i, bool go) => (bool more, T item) {
            more = Identity(go)
            [read] item = Gather(x, i)
        }>
    }"""
    graph = put(typed(overrun))
    with fails("INVALID_ARGUMENT", graph, "'walk'", "'read'", "3"):
        client.evaluate(graph, {"x": [1, 2, 3], "n": 100})
    assert client.evaluate(graph, {"x": [1, 2, 3], "n": 3})["y"].tolist() == [1, 2, 3]
