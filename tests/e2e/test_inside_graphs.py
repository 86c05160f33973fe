"""Derivatives that a graph takes, stops or replaces."""

import numpy as np
from forms import check_every_kind, diagonals, power
from support import FUNCTION, GRADIENT, assert_close, fails, typed

import gradwire

X = np.array([0.75, -1.25])


def test_gradient_nodes_nest_and_can_be_differentiated(client, put, dtype):
    second = f"""(T[2] x) => (T[2] y) {{
        u = Pow(x, six)
        slope = {GRADIENT} <xs = ["x"], y = "u"> (x)
        y = {GRADIENT} <xs = ["x"], y = "slope"> (x)
    }}"""
    derivatives = [30 * d for d in diagonals(*power(X, 4))]
    graph = put(typed(second, dtype, six=6.0))
    check_every_kind(client, graph, {"x": X.astype(dtype)}, "x", derivatives, dtype)


def test_a_gradient_node_is_taken_at_its_own_inputs(client, put, dtype):
    elsewhere = f"""(T a, T b, T x) => (T y) {{
        square = Mul(a, a)
        u = Mul(square, b)
        y = {GRADIENT} <xs = ["a"], zs = ["b"], y = "u"> (x, x)
    }}"""
    derivatives = [2 * d for d in power(3, 2)]
    check_every_kind(client, put(typed(elsewhere, dtype)), {"x": 3}, "x", derivatives, dtype)


def test_a_loss_may_hold_a_derivative(client, put, dtype):
    slope = f"""(T[N] x) => (T[N] y) {{
        phase = Mul(w, x)
        u = Sin(phase)
        y = {GRADIENT} <xs = ["x"], zs = ["w"], y = "u"> (x, w)
    }}"""
    graph, x = put(typed(slope, dtype, {"w": 1.5})), np.linspace(0, 1, 16, dtype=dtype)
    loss, sgd = gradwire.MeanSquaredError("y", "target"), gradwire.SGD(lr=0.2)
    client.train(graph, {"x": x, "target": 2 * np.cos(2 * x)}, loss=loss, optimizer=sgd, epochs=200)
    assert_close(client.weights(graph)["w"], 2, dtype)


def test_stop_gradient(client, put, dtype):
    half = "(T[2] x) => (T[2] y) { frozen = ai.gradwire.StopGradient(x) y = Mul(x, frozen) }"
    inputs = {"x": X.astype(dtype)}
    check_every_kind(client, put(typed(half, dtype)), inputs, "x", diagonals(X**2, X, 0), dtype)


def with_rule(backward, dtype="float64"):
    graph = f"""(T[2] x) => (T[2] y) {{ y = local.Step(x) }}
    {FUNCTION} Step (a) => (b) {{ b = Sign(a) }}
    {FUNCTION} Step_backward {backward}"""
    return typed(graph, dtype)


def test_a_custom_rule_serves_every_kind_and_order(client, put, dtype):
    graph = put(with_rule("(a, db) => (da) { c = Cos(a) da = Mul(c, db) }", dtype))
    derivatives = diagonals(np.sign(X), np.cos(X), -np.sin(X), -np.cos(X))
    check_every_kind(client, graph, {"x": X.astype(dtype)}, "x", derivatives, dtype)


def test_a_rule_that_does_not_fit_its_function(client, put):
    with fails("INVALID_ARGUMENT", "backward", "local.Step", "2 inputs"):
        put(with_rule("(db) => (da) { da = Identity(db) }"))
    wrong_shape = with_rule("(a, db) => (da) { da = Concat <axis = 0> (db, db) }")
    with fails("INVALID_ARGUMENT", "[2]", "[4]"):
        client.gradient(put(wrong_shape), {"x": X}, wrt="x")
