"""Checks every kind of derivative of a graph's output y against closed forms."""

import numpy as np
from support import assert_close, normal

MODES = ["auto", "forward", "reverse"]


def check_every_kind(client, graph, inputs, x, derivatives, dtype):
    """`derivatives` are y and then its whole derivatives for the tensor `x`, of order 1 and up."""
    y, jacobian, *higher = map(np.asarray, derivatives)
    x_shape = jacobian.shape[y.ndim :]
    cotangents = normal(3, *y.shape, dtype=dtype, seed=1)
    tangents = normal(3, *x_shape, dtype=dtype, seed=2)

    def check(result, actual, expected):
        assert_close(result.value, y, dtype)
        assert_close(actual, expected, dtype)

    def pulled(tensor, cotangent):
        return np.tensordot(cotangent.astype("float64"), tensor, y.ndim)

    def pushed(tensor, tangent):
        def along(one):
            return np.tensordot(tensor, one.astype("float64"), len(x_shape))

        return along(tangent) if tangent.shape == x_shape else np.stack([*map(along, tangent)])

    assert_close(client.evaluate(graph, inputs, outputs="y")["y"], y, dtype)
    for cotangent, tangent in (cotangents[0], tangents[0]), (cotangents, tangents):
        result = client.gradient(graph, inputs, of="y", wrt=x, cotangent=cotangent)
        check(result, result[x], pulled(jacobian, cotangent))
        result = client.jvp(graph, inputs, of="y", tangents={x: tangent})
        check(result, result.tangent, pushed(jacobian, tangent))
        if higher:
            first = cotangents[0]
            result = client.hvp(graph, inputs, of="y", tangents={x: tangent}, cotangent=first)
            check(result, result[x], pushed(pulled(higher[0], first), tangent))
    for mode in MODES:
        result = client.jacobian(graph, inputs, of="y", wrt=x, mode=mode)
        check(result, result[x], jacobian)
        if higher:
            result = client.hessian(graph, inputs, of="y", wrt=x, mode=mode)
            check(result, result[x, x], higher[0])
        for order, expected in enumerate(higher[1:], start=3):
            result = client.derivative(graph, inputs, of="y", wrt=[x] * order, mode=mode)
            check(result, result.tensor, expected)


def diagonals(value, *derivatives):
    """The whole derivatives of an element-wise function of a vector, from each element's own."""
    whole = [value]
    for rank, elements in enumerate(derivatives, start=2):
        whole.append(np.zeros((len(value),) * rank))
        np.fill_diagonal(whole[-1], elements)
    return whole


def power(x, n):
    """x^n and its first three derivatives."""
    x = np.asarray(x, "float64")
    return [np.prod(range(n - k + 1, n + 1)) * x ** max(n - k, 0) for k in range(4)]
