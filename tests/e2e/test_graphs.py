"""put, describe, list, delete and weights."""

from datetime import datetime, timedelta

import mlp
import numpy as np
import onnx
import pytest
from support import HEADER, QUADRATIC, assert_same, fails, model, normal, versions

from gradwire import TensorSpec, WeightSpec


def check_quadratic(client, graph):
    assert client.evaluate(graph, {"x": [1, 2], "y": [3, 4]})["z"].tolist() == [10, 24]


def test_every_form_of_a_model(client, put, tmp_path):
    text = QUADRATIC.read_text()
    parsed = onnx.parser.parse_model(text)
    binary = parsed.SerializeToString()
    (tmp_path / "no extension").write_bytes(binary)
    forms = [QUADRATIC, str(QUADRATIC), text, text.encode(), parsed, binary, bytearray(binary)]
    for form in [*forms, tmp_path / "no extension"]:
        check_quadratic(client, put(form))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_as_windows_saves_it(client, put, tmp_path, encoding):
    path = tmp_path / "model.onnx"
    path.write_text(f"# Größe\n{QUADRATIC.read_text()}", encoding, newline="\r\n")
    check_quadratic(client, put(path))


def test_text_with_quoted_names_and_node_labels(client, put):
    text = HEADER + 'g (float[N] "in/x:0") => (float[N] "/y.0") { [flip] "/y.0" = Neg("in/x:0") }'
    assert client.evaluate(put(text), {"in/x:0": [2]})["/y.0"].tolist() == [-2]


def test_text_with_carriage_returns_alone(client, put):
    check_quadratic(client, put(f"# A comment\n{QUADRATIC.read_text()}".replace("\n", "\r")))


def test_mistyped_text_is_not_taken_for_a_path(put):
    with fails("INVALID_ARGUMENT", "valid text", "line: 2"):
        put(HEADER + "g (float x) -> (float y) { y = Neg(x) }")


def test_a_path_may_look_like_text(client, put, tmp_path):
    path = tmp_path / "a=>{b}.onnxtxt"
    path.write_text(QUADRATIC.read_text())
    check_quadratic(client, put(str(path)))


def test_a_float16_literal_is_not_taken_for_its_bits(put):
    with fails("UNIMPLEMENTED", "float16", "Cast"):
        put(HEADER + "g (float16 x) => (float16 y) <float16 w = {2}> { y = Mul(x, w) }")


def test_a_graph_that_only_unequal_axes_suit(client, put):
    graph = """(float[N] past, float[M] all) => (float[2] y) <int64[1] end = {9999}> {
        start = Shape(past)
        new = Slice(all, start, end)
        y = Add(new, pair)
    }"""
    name = put(model(graph, pair=np.float32([10, 20])))
    assert client.evaluate(name, {"past": [0], "all": [1, 2, 3]})["y"].tolist() == [12, 23]


def test_what_is_no_model(put, tmp_path):
    with pytest.raises(FileNotFoundError):
        put(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="GraphProto"):
        put(mlp.network().graph)


def test_describe(client):
    graph = """(float[batch, ?, 3] x, int64 unused, bool[] any) => (float[batch, ?, 2] y) {
        y = MatMul(x, w)
    }"""
    described = client.put("described", model(graph, w=normal(3, 2, dtype="float32")))
    assert described == client.describe("described")
    assert (described.name, described.version) == ("described", 1)
    assert described.inputs == {
        "x": TensorSpec(np.dtype("float32"), ("batch", None, 3)),
        "unused": TensorSpec(np.dtype("int64"), ()),
        "any": TensorSpec(np.dtype("bool"), None),
    }
    assert described.outputs == {"y": TensorSpec(np.dtype("float32"), ("batch", None, 2))}
    assert described.weights == {"w": WeightSpec(np.dtype("float32"), (3, 2), trainable=True)}


def test_a_constant_among_the_initializers_does_not_train(client, put):
    graph = "(double[N, 5] x) => (double[N, 3] y) { t = MatMul(x, w) y = Mul(t, val_1) }"
    name = put(model(graph, w=normal(5, 3), val_1=0.125))
    assert [key for key, spec in client.describe(name).weights.items() if spec.trainable] == ["w"]
    client.train(name, mlp.data(), loss=mlp.CROSS_ENTROPY)
    assert client.evaluate(name, {}, outputs="val_1")["val_1"] == 0.125


def test_versions_record_their_history(client, put):
    graph = put(mlp.network())
    result = client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY, epochs=3)
    client.put(graph, QUADRATIC)
    history = client.describe(graph).versions
    assert [(v.number, v.parent_version, v.steps, v.loss) for v in history] == [
        (1, None, 0, None),
        (2, 1, 3, result.loss),
        (3, None, 0, None),
    ]
    assert abs(history[0].create_time - datetime.now().astimezone()) < timedelta(minutes=20)
    assert list(client.describe(graph, version=2).outputs) == ["y"]
    check_quadratic(client, graph)


def test_list_and_delete(client):
    assert client.list() == {}
    for name in "b", "a", "b":
        client.put(name, QUADRATIC)
    assert [(name, latest.number) for name, latest in client.list().items()] == [("a", 1), ("b", 2)]
    client.delete("b")
    assert list(client.list()) == ["a"]
    with fails("NOT_FOUND", "'b'"):
        client.evaluate("b", {})
    client.put("b", QUADRATIC)
    assert versions(client, "b") == [3]


def test_weights_by_name_or_none_at_all(client, put):
    assert_same(client.weights(put(mlp.network()), "b1"), {"b1": mlp.initial_weights()["b1"]})
    unnamed = client.weights(put(mlp.network()), [])
    assert (unnamed, unnamed.version) == ({}, 1)
    none = client.weights(put(QUADRATIC))
    assert (none, none.version) == ({}, 1)
