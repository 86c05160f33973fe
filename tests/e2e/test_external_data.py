"""Models whose tensors are in other files."""

import os

import mlp
import numpy as np
import onnx
import pytest
from support import assert_same, fails, model, normal

import gradwire
from gradwire import _proto as pb


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


@pytest.fixture
def external(folder):
    """The path of a model whose weights are in a file beside it."""
    path = folder / "mlp.onnx"
    options = {"save_as_external_data": True, "location": "mlp.onnx.data", "size_threshold": 0}
    onnx.save(mlp.network(), str(path), **options)
    return path


def pointing(folder, dtype="float32", shape=(2,), **places):
    """The path of a model that returns each tensor of `places`, which say where they are."""
    data_type = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    proto = model("() => () {}")
    for name, place in places.items():
        tensor = proto.graph.initializer.add(name=name, data_type=data_type, dims=shape)
        tensor.data_location = tensor.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        proto.graph.output.append(onnx.helper.make_tensor_value_info(name, data_type, shape))
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return folder / "m.onnx"


def test_goes_with_a_path(client, put, external, monkeypatch):
    assert_same(client.weights(put(external)), mlp.initial_weights())
    monkeypatch.chdir(external.parent)
    assert_same(client.weights(put("mlp.onnx")), mlp.initial_weights())


def test_several_files_offsets_and_many_pieces(client, put, folder):
    a, b, c = normal(3, 300_000, dtype="float32")
    (folder / "inner").mkdir()
    (folder / "inner/one").write_bytes(b"odd" + b.tobytes() + b"gap" + a.tobytes() + b"tail")
    (folder / "two").write_bytes(c.tobytes())
    path = pointing(
        folder,
        shape=a.shape,
        a={"location": "inner/one", "offset": 6 + b.nbytes, "length": a.nbytes},
        b={"location": "inner/one", "offset": 3},
        c={"location": "./two"},
    )
    assert_same(client.weights(put(path)), {"a": a, "b": b, "c": c})


def test_tensors_of_nodes_and_subgraphs(client, put, folder):
    graph = """(bool c) => (double[2] y) {
        y = If(c) <
            then_branch = t () => (double[2] a) <double[2] w = {1, 2}> { a = Neg(w) },
            else_branch = e () => (double[2] b) { b = Constant<value = double[2] {3, 4}>() }>
    }"""
    proto = model(graph)
    then, other = (attribute.g for attribute in proto.graph.node[0].attribute)
    for tensor in then.initializer[0], other.node[0].attribute[0].t:
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(tensor.double_data), tensor.name))
    options = {"size_threshold": 0, "convert_attribute": True, "location": "data"}
    onnx.save(proto, str(folder / "m.onnx"), save_as_external_data=True, **options)
    assert (folder / "data").stat().st_size >= 32
    name = put(folder / "m.onnx")
    assert [client.evaluate(name, {"c": c})["y"].tolist() for c in (1, 0)] == [[-1, -2], [3, 4]]


def test_equal_weights_stored_once_train_and_export_apart(client, put, folder):
    (folder / "data").write_bytes(np.float32([1]).tobytes())
    name = put(pointing(folder, shape=(1,), a={"location": "data"}, b={"location": "data"}))
    client.train(name, {}, loss="a", optimizer=gradwire.SGD(lr=0.5), trainable="a")
    exported = client.export(name, folder / "trained.onnx")
    assert_same(client.weights(put(exported.path)), {"a": np.float32([0.5]), "b": np.float32([1])})


@pytest.mark.parametrize(
    ("places", "mention"),
    [
        ({"w": {"offset": 12}}, "'w' ends at byte 20, but the file has 16"),
        ({"w": {"length": 4}}, "takes 8 bytes, but its external data has 4"),
        ({"w": {"offset": -1}}, "offset of its external data cannot be '-1'"),
        ({"w": {"offset": 2**63 - 1}}, "offset"),
        ({"w": {"offset": "x"}}, "offset"),
        ({"v": {"offset": 4}, "w": {}}, "overlaps that of 'v'"),
    ],
)
def test_a_wrong_place(put, folder, places, mention):
    (folder / "data").write_bytes(bytes(16))
    path = pointing(folder, **{key: {"location": "data", **at} for key, at in places.items()})
    with fails("INVALID_ARGUMENT", mention):
        put(path)


def test_bools_are_checked(put, folder):
    (folder / "data").write_bytes(bytes([1, 2]))
    with fails("INVALID_ARGUMENT", "'w'", "0 or 1"):
        put(pointing(folder, "bool", w={"location": "data"}))


def test_a_missing_file_is_named(put, external):
    external.with_suffix(".onnx.data").unlink()
    with fails("INVALID_ARGUMENT", "mlp.onnx.data", "missing"):
        put(external)


def test_the_client_reads_only_plain_files_inside_the_folder(put, folder):
    outside = folder.parent / "model-2"
    outside.write_bytes(bytes(8))
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(folder.parent)
    for location in "../model-2", outside, "link", "up/model-2":
        with fails("INVALID_ARGUMENT", "outside its folder"):
            put(pointing(folder, w={"location": location}))
    os.mkfifo(folder / "pipe")
    for location in "pipe", ".", "a\0b":
        with fails("INVALID_ARGUMENT", "the external data"):
            put(pointing(folder, w={"location": location}))


def test_the_server_reads_only_what_was_uploaded(put, folder):
    (folder / "data").write_bytes(bytes(8))
    with fails("INVALID_ARGUMENT", "'w'", "was not uploaded"):
        put(pointing(folder, w={"location": folder / "data"}).read_bytes())


def test_the_model_comes_before_its_data(channel, folder):
    content = pointing(folder, w={"location": "data"}).read_bytes()
    requests = [
        pb.PutGraphRequest(graph="m", onnx=content),
        pb.PutGraphRequest(external_data={"location": "data", "data": bytes(8)}),
        pb.PutGraphRequest(onnx=content),
    ]
    call = channel.stream_unary("/gradwire.v1.Gradwire/PutGraph")
    failure = call.future(request.SerializeToString() for request in requests).exception()
    assert "only `external_data` may come after" in failure.details()


def test_it_counts_against_the_limit(server_binary, folder):
    (folder / "data").write_bytes(bytes(2000))
    with gradwire.LocalServer(server_binary, "--max-model-bytes", "1000") as server:
        for size in 2, 2**36:
            with fails("RESOURCE_EXHAUSTED", "bytes"):
                server.client.put("m", pointing(folder, shape=(size,), w={"location": "data"}))
