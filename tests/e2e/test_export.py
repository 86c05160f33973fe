"""Exports, as ONNX's checker and reference implementation see them, and put back."""

import exports
import mlp
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support import FUNCTION, QUADRATIC, assert_close, assert_same, fails, model, normal

import gradwire


@pytest.fixture
def path(tmp_path):
    return tmp_path / "exported.onnx"


def checked(path):
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def initializers(proto):
    return {each.name: onnx.numpy_helper.to_array(each) for each in proto.graph.initializer}


def test_each_version_has_its_own_weights(client, put, path):
    network = mlp.network()
    network.doc_string = "kept"
    graph = put(network)
    client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY)
    assert client.export(graph, path) == gradwire.Exported(2, path, None)
    assert_same(initializers(checked(path)), client.weights(graph))
    assert client.export(graph, str(path), version=1).version == 1
    assert checked(path) == network
    assert list(path.parent.iterdir()) == [path]


def test_text_exports(client, put, path):
    graph = put(QUADRATIC)
    client.export(graph, path)
    checked(path)
    assert client.describe(put(path)).outputs == client.describe(graph).outputs


def test_weights_inside_subgraphs_and_functions(client, put, path):
    text = f"""(double x, bool c) => (double y) <double w = {{2}}> {{
        a = local.F(x, c)
        y = Mul(a, w)
    }}
    {FUNCTION} F (x, c) => (y) {{
        y = If(c) <then_branch = t () => (double a) <double w = {{3}}> {{ a = Mul(x, w) }},
                   else_branch = e () => (double b) <double w = {{5}}> {{ b = Mul(x, w) }}>
    }}"""
    graph = put(model(text))
    client.train(graph, {"x": 1, "c": True}, loss="y", optimizer=gradwire.SGD(lr=0.25))
    client.export(graph, path)
    checked(path)
    weights = client.weights(put(path))
    assert_same(weights, client.weights(graph))
    assert sorted(map(float, weights.values())) == [1.25, 2.5, 5]


def test_a_sparse_weight_stays_sparse(client, put, path):
    proto = model("(double[1, 2] x) => (double[1, 1] y) { y = MatMul(x, w) }")
    values = onnx.numpy_helper.from_array(np.float64([3]), "w")
    indices = onnx.numpy_helper.from_array(np.int64([1]))
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 1]))
    graph = put(proto)
    client.train(graph, {"x": [[5, 1]]}, loss="y", optimizer=gradwire.SGD(lr=1))
    client.export(graph, path)
    (sparse,) = onnx.load(path).graph.sparse_initializer
    assert onnx.numpy_helper.to_array(sparse.values).tolist() == [2]


def test_weights_that_were_merged_export_apart(client, put, path):
    text = "(double x) => (double y) { b = Identity(a) t = Mul(x, a) y = Add(t, b) }"
    proto = model(text, a=1.0)
    proto.producer_name = "pytorch"
    graph = put(proto)
    client.train(graph, {"x": 2}, loss="y", optimizer=gradwire.SGD(lr=1))
    client.export(graph, path)
    assert initializers(checked(path)) == {"a": -1, "b": 0}


def test_external_data(client, put, path):
    weights = {"w": normal(300, 500), "v": normal(500, 3), "b": normal(3)}
    text = "(double[N, 300] x) => (double[N, 3] y) { h = MatMul(x, w) y = Gemm(h, v, b) }"
    exported = client.export(put(model(text, **weights)), path, external_data=True)
    assert exported.data_path == path.with_name("exported.onnx.data")
    assert path.stat().st_size < 1000
    assert_same(initializers(checked(path)), weights)
    assert_same(client.weights(put(path)), weights)


def test_a_failed_export_leaves_the_file(client, path):
    path.write_text("old")
    with fails("NOT_FOUND", "'absent'"):
        client.export("absent", path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize("nodes", exports.OWN_OPERATORS)
@pytest.mark.parametrize("opset", exports.OPSETS)
def test_own_operators_have_bodies(client, put, path, nodes, opset):
    graph = put(exports.with_own_operators(nodes, "float64", opset))
    inputs = {"x": exports.X}
    expected = client.evaluate(graph, inputs)["y"]
    client.export(graph, path)
    proto = onnx.load(path)
    assert_close(client.evaluate(put(proto), inputs)["y"], expected)
    # Under another domain's name, the bodies are all that Gradwire has to go by.
    renamed = onnx.load_from_string(path.read_bytes().replace(b"ai.gradwire", b"some.domain"))
    assert_close(client.evaluate(put(renamed), inputs)["y"], expected)
    proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("y", 11, expected.shape))
    onnx.checker.check_model(proto, full_check=True)


@pytest.mark.parametrize("name", exports.GRAPHS)
def test_derivatives(client, put, path, name):
    graph = put(exports.GRAPHS[name]("float64"))
    for arguments, inputs, expected in exports.derivative_cases(client, graph, "float64"):
        client.export_derivative(graph, path, {"x": exports.X.shape}, **arguments)
        proto = checked(path)
        assert {node.domain for node in proto.graph.node} == {""}
        results = client.evaluate(put(path), inputs)
        for output, value in expected.items():
            assert_close(results[output], value)


def test_per_example_and_mixed_derivatives(client, put, path):
    graph, x = put(mlp.network()), normal(4, 5)
    client.export_derivative(graph, path, {"x": x.shape}, kind="per_example", wrt="b1")
    (actual,) = ReferenceEvaluator(checked(path)).run(["b1_grad"], {"x": x})
    assert_close(actual, client.gradient(graph, {"x": x}, wrt="b1", per_example=True)["b1"])
    call = {"of": "mean_square", "wrt": ["x", "b1", "b2"]}
    client.export_derivative(graph, path, {"x": x.shape}, kind="derivative", **call)
    (actual,) = ReferenceEvaluator(checked(path)).run(["x,b1,b2_grad"], {"x": x})
    assert_close(actual, client.derivative(graph, {"x": x}, **call).tensor)


def test_derivatives_that_cannot_be_exported(client, put, path):
    text = """(double x, bool c) => (double y) {
        y = If(c) <then_branch = t () => (double a) { a = Exp(x) },
                   else_branch = e () => (double b) { b = Neg(x) }>
    }"""
    graph = put(model(text))
    with fails("FAILED_PRECONDITION", "branch"):
        client.export_derivative(graph, path, {"x": (), "c": ()}, wrt="x")
    with fails("INVALID_ARGUMENT", "'c'", "missing"):
        client.export_derivative(graph, path, {"x": ()}, wrt="x")
    with fails("INVALID_ARGUMENT", "kind must be one of"):
        client.export_derivative(graph, path, {}, kind="curl")
