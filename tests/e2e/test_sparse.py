from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import scipy.sparse
from forms import check_every_kind
from support import assert_close, fails, normal, typed

import gradwire

# Out of order, with an empty row, and with two elements in one place.
ROWS, COLUMNS = np.array([2, 0, 2, 0]), np.array([1, 3, 1, 0])


def product(dtype="float64"):
    """y = s x, of a sparse input s."""
    model = typed("(T[M, K] s, T[K, N] x) => (T[M, N] y) { y = MatMul(s, x) }", dtype)
    element_type = model.graph.input[0].type.tensor_type.elem_type
    model.graph.input[0].CopyFrom(
        onnx.helper.make_sparse_tensor_value_info("s", element_type, ["M", "K"])
    )
    return model


def matrix(dtype="float64"):
    return scipy.sparse.coo_array((np.array([1, -2, 3, 0.5], dtype), (ROWS, COLUMNS)), (3, 4))


def test_every_kind_for_both_factors(client, put, dtype):
    graph, s, x = put(product(dtype)), matrix(dtype), normal(4, 2, dtype=dtype)
    assert [spec.sparse for spec in client.describe(graph).inputs.values()] == [True, False]
    inputs, y = {"s": s, "x": x}, s @ x.astype("float64")
    for_x = np.einsum("ik,jl->ijkl", s.toarray(), np.eye(2))
    check_every_kind(client, graph, inputs, "x", [y, for_x], dtype)
    for_values = np.einsum("ni,nj->ijn", np.eye(3)[ROWS], x[COLUMNS])
    check_every_kind(client, graph, inputs, "s", [y, for_values], dtype)


@pytest.mark.parametrize(
    "form", ["csr_array", "csc_matrix", "lil_array", "dok_array", "dia_matrix"]
)
def test_any_format_and_its_gradient_in_the_order_of_tocoo(client, put, form):
    s, x = getattr(scipy.sparse, form)(matrix()), normal(4, 2)
    result = client.gradient(put(product()), {"s": s, "x": x}, wrt="s")
    assert_close(result.value, matrix() @ x)
    assert_close(result["s"], x.sum(axis=1)[s.tocoo().col])


def test_no_stored_elements(client, put):
    inputs = {"s": scipy.sparse.coo_array((3, 4)), "x": normal(4, 2)}
    result = client.gradient(put(product()), inputs, wrt=["s", "x"])
    assert_close(result.value, np.zeros((3, 2)))
    assert (result["s"].shape, result["x"].any()) == ((0,), False)


def test_a_matrix_far_too_large_to_be_dense(client, put):
    size = 200_000
    s, x = scipy.sparse.eye_array(size, k=1) * 3, normal(size, 1)
    result = client.gradient(put(product()), {"s": s, "x": x}, wrt=["s", "x"], cotangent=x)
    assert_close(result.value, s @ x)
    assert_close(result["x"], s.T @ x)
    assert_close(result["s"], (x[:-1] * x[1:]).ravel())


def test_a_sparse_initializer_is_differentiated_and_trained(client, put, dtype):
    s, x = matrix(dtype).tocsr().tocoo(), normal(20, 3, dtype=dtype)
    model = typed("(T[N, 3] x) => (T[N, 4] y) { y = MatMul(x, s) }", dtype)
    values = onnx.numpy_helper.from_array(s.data, "s")
    indices = onnx.numpy_helper.from_array(np.stack(s.coords, axis=1, dtype="int64"), "indices")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, s.shape))
    graph = put(model)

    result = client.gradient(graph, {"x": x}, wrt=["s", "x"])
    assert_close(result.value, x @ s, dtype)
    assert_close(result["s"], x.sum(axis=0, dtype="float64")[s.row], dtype)
    assert_close(result["x"], np.ones((20, 4)) @ s.T, dtype)

    loss, sgd = gradwire.MeanSquaredError("y", "target"), gradwire.SGD(lr=1)
    client.train(graph, {"x": x, "target": -x @ s}, loss=loss, optimizer=sgd, epochs=300)
    assert_close(client.weights(graph)["s"], -s.data, dtype)


def test_train_and_shapes_take_a_sparse_input(client, put):
    model, s, x = product(), matrix(), normal(4, 2)
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, model.graph.input.pop().name))
    graph, target = put(model), normal(3, 2, seed=1)
    assert client.shapes(graph, {}, values={"s": s})["y"].shape == (3, 2)
    loss, sgd = gradwire.MeanSquaredError("y", "target"), gradwire.SGD(lr=0.5)
    client.train(graph, {"s": s, "target": target}, loss=loss, optimizer=sgd)
    assert_close(client.weights(graph)["x"], x - s.T @ (s @ x - target) / target.size)


def test_faults(client, put):
    graph = put(product())
    # SciPy would not build this one.
    outside = SimpleNamespace(
        shape=(3, 4), row=[0], col=[9], data=np.ones(1), tocoo=lambda: outside
    )
    for inputs, mentions in [
        ({"s": matrix().toarray()}, ["'s'", "sparse"]),
        ({"x": scipy.sparse.coo_array(normal(4, 2))}, ["'x'", "sparse"]),
        ({"s": matrix("float32")}, ["'s'", "float32", "float64"]),
        ({"s": matrix("complex64")}, ["'s'", "complex64"]),
        ({"s": matrix().T}, ["3", "4"]),
        ({"s": outside}, ["9"]),
    ]:
        with fails("INVALID_ARGUMENT", *mentions):
            client.evaluate(graph, {"s": matrix(), "x": normal(4, 2)} | inputs)
