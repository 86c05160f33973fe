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


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weights are in a file beside it."""
    path = tmp_path / "model/mlp.onnx"
    path.parent.mkdir()
    options = {"save_as_external_data": True, "location": "mlp.onnx.data", "size_threshold": 0}
    onnx.save(mlp.network(), str(path), **options)
    return path


def test_external_data_goes_with_a_path(client, put, external, monkeypatch):
    assert_same(client.weights(put(external)), mlp.initial_weights())
    monkeypatch.chdir(external.parent)
    assert_same(client.weights(put("mlp.onnx")), mlp.initial_weights())


def test_missing_external_data_is_named(put, external):
    external.with_suffix(".onnx.data").unlink()
    with fails("INVALID_ARGUMENT", "mlp.onnx.data"):
        put(external)


def test_external_data_stays_inside_the_folder_of_its_model(put, external):
    external.with_suffix(".onnx.data").rename(external.parents[1] / "other.data")
    external.write_bytes(external.read_bytes().replace(b"mlp.onnx.data", b"../other.data"))
    with fails("INVALID_ARGUMENT", "other.data"):
        put(external)


def test_bytes_have_no_folder_to_read_external_data_from(put, external):
    with fails("UNIMPLEMENTED", "'w1'", "external"):
        put(external.read_bytes())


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
    none = client.weights(put(QUADRATIC))
    assert (none, none.version) == ({}, 1)
