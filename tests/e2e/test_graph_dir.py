"""--graph-dir."""

import subprocess

import mlp
import numpy as np
import onnx
import pytest
from support import SERVER, eventually, model, versions

import gradwire


def scale(factor):
    return model("(double[1] x) => (double[] y) { y = Mul(x, w) }", w=np.full(500, float(factor)))


def factor_of(client, graph):
    return client.evaluate(graph, {"x": [1.0]})["y"][0]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "models").mkdir()
    return tmp_path / "models"


@pytest.fixture
def serve(tmp_path, folder):
    flags = ["--data-dir", tmp_path / "data", "--graph-dir", folder, "--graph-dir-seconds", "0.02"]
    return lambda: gradwire.LocalServer(SERVER, *flags)


def save(what, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(what, path, **options)


def await_scans(server, folder):
    """Waits until the server has seen all that is in the folder now."""
    marker = f"zz-{len(server.client.list())}"
    save(scale(0), folder / f"{marker}.onnx")
    eventually(lambda: marker in server.client.list())


def test_both_layouts_are_served_from_the_start(serve, folder):
    save(scale(2), folder / "plain.onnx")
    for number in (2, 10):
        save(scale(number), folder / f"triton/{number}/model.onnx")
    (folder / "triton/config.pbtxt").touch()
    (folder / "triton/11").mkdir()
    save(scale(1), folder / ".hidden.onnx")
    save(scale(1), folder / "bad name.onnx")
    with serve() as server:
        assert list(server.client.list()) == ["plain", "triton"]
        assert [factor_of(server.client, graph) for graph in ("plain", "triton")] == [2, 10]
        assert "bad name.onnx" in server.log()
        save(scale(11), folder / "triton/11/model.onnx")
        eventually(lambda: factor_of(server.client, "triton") == 11)


def test_a_broken_or_half_copied_file_leaves_the_old_version_serving(serve, folder):
    save(scale(2), folder / "m.onnx")
    whole = scale(3).SerializeToString()
    with serve() as server:
        for broken in (b"", b"not a model", whole[:2000]):
            logged = server.log().count("cannot load")
            (folder / "m.onnx").write_bytes(broken)
            eventually(lambda logged=logged: server.log().count("cannot load") > logged)
            assert (factor_of(server.client, "m"), versions(server.client, "m")) == (2, [1])
        (folder / "m.onnx").write_bytes(whole)
        eventually(lambda: factor_of(server.client, "m") == 3)
        (folder / "m.onnx").unlink()
        await_scans(server, folder)
        assert versions(server.client, "m") == [1, 2]


def test_an_unchanged_file_never_displaces_a_trained_version(serve, folder):
    save(mlp.network(), folder / "m.onnx")
    with serve() as server:
        server.client.train("m", mlp.data(), **mlp.STEP)
        save(mlp.network(), folder / "m.onnx")
        await_scans(server, folder)
        assert versions(server.client, "m") == [1, 2]
    with serve() as server:
        assert versions(server.client, "m") == [1, 2]
        server.client.delete("m")
        eventually(lambda: "m" in server.client.list())
        assert versions(server.client, "m") == [3]


def test_a_file_that_was_uploaded_before_does_not_displace_it_either(serve, folder):
    with serve() as server:
        server.client.put("m", mlp.network())
        server.client.train("m", mlp.data(), **mlp.STEP)
        save(mlp.network(), folder / "m.onnx")
        await_scans(server, folder)
        assert versions(server.client, "m") == [1, 2]


def test_external_data_is_followed_too(serve, folder):
    save(scale(2), folder / "m.onnx", save_as_external_data=True, location="m.data")
    (folder / "m.data").rename(folder / "late")
    with serve() as server:
        assert "external data 'm.data' cannot be read" in server.log()
        (folder / "late").rename(folder / "m.data")
        eventually(lambda: "m" in server.client.list())
    with serve() as server:
        assert versions(server.client, "m") == [1]
        np.full(500, 3.0).tofile(folder / "m.data")
        eventually(lambda: factor_of(server.client, "m") == 3)


def test_external_data_outside_the_folder_is_refused(serve, folder):
    outside = scale(2)
    save(outside, folder.parent / "m.onnx", save_as_external_data=True, location="m.data")
    outside.graph.initializer[0].external_data[0].value = "../m.data"
    (folder / "m.onnx").write_bytes(outside.SerializeToString())
    with serve() as server:
        assert not server.client.list()
        assert "outside the model's folder" in server.log()


def test_a_missing_folder_is_named(tmp_path):
    flags = ["--data-dir", tmp_path, "--graph-dir", tmp_path / "none"]
    run = subprocess.run([SERVER, *flags], capture_output=True, text=True, timeout=60)
    assert run.returncode == 1
    assert "none: No such file" in run.stderr
