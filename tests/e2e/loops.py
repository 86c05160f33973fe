"""Graphs with control flow that several tests use."""

import numpy as np
from support import typed

# Inputs of `spin`, so wide that the limit on trips is many minutes away.
ENDLESS = {"x": np.ones(1 << 16), "last": -1}


def power(dtype="float64"):
    """y = x^n, by a multiplication under an If on every other trip of a Loop."""
    graph = """(T[N] x, int64 n) => (T[N] y) {
        trips = Add(n, n)
        ones = Pow(x, zero)
        y, _ = Loop(trips, , ones, yes) <body = trip (int64 i, bool go, T[N] p, bool now)
                                                  => (bool more, T[N] q, bool later) {
            more = Identity(go)
            later = Not(now)
            q = If(now) <then_branch = multiply () => (T[N] product) { product = Mul(p, x) },
                         else_branch = skip () => (T[N] same) { same = Identity(p) }>
        }>
    }"""
    return typed(graph, dtype, zero=0.0, yes=True)


def spin():
    """Takes sines until the trip numbered `last`, which need never come."""
    graph = """(T[N] x, int64 last) => (T[N] y) {
        [spin] y = Loop("", yes, x) <body = trip (int64 i, bool go, T[N] a) => (bool more, T[N] b) {
            done = Equal(i, last)
            more = Not(done)
            b = Sin(a)
        }>
    }"""
    return typed(graph, yes=True)
