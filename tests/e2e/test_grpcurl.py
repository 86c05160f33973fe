"""A client that knows the API only through reflection, and speaks plain JSON."""

import json
import subprocess

import mlp
import pytest
from support import QUADRATIC


@pytest.fixture
def grpcurl(grpcurl_binary, server):
    def run(*arguments, flags=()):
        command = [grpcurl_binary, "-plaintext", *flags, server.address, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def call(grpcurl):
    def run(method, **request):
        done = grpcurl(f"gradwire.v1.Gradwire/{method}", flags=["-d", json.dumps(request)])
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


def numbers(**tensors):
    return [{"name": name, "values": values} for name, values in tensors.items()]


def test_reflection_lists_the_services(grpcurl):
    assert {"gradwire.v1.Gradwire", "grpc.health.v1.Health"} <= set(grpcurl("list").stdout.split())


def test_health(grpcurl):
    assert json.loads(grpcurl("grpc.health.v1.Health/Check").stdout) == {"status": "SERVING"}


@pytest.mark.usefixtures("client")
def test_put_evaluate_and_differentiate_a_text_graph(call):
    assert call("PutGraph", graph="curl", text=QUADRATIC.read_text())["version"] == "1"
    reply = call("Evaluate", graph="curl", inputs=numbers(x=[1, 2], y=[3, 4.5]))
    assert reply["outputs"] == [
        {"name": "z", "dtype": "FLOAT64", "shape": ["2"], "values": [10, 25]}
    ]
    reply = call("Gradient", graph="curl", inputs=numbers(x=[3], y=[5]), wrt=["x", "y"])
    assert reply["value"]["values"] == [46]
    assert [gradient["values"] for gradient in reply["gradients"]] == [[24], [2]]


def test_train(call, client, put):
    data = mlp.data(4)
    expected = client.train(put(mlp.network()), data, loss=mlp.CROSS_ENTROPY)
    reply = call(
        "Train",
        graph=put(mlp.network()),
        config={"loss": {"crossEntropy": {"logits": "y", "target": "label"}}},
        data=numbers(x=data["x"].ravel().tolist(), label=data["label"].tolist()),
    )
    assert (reply["version"], reply["loss"]) == ("2", expected.loss)


def test_an_error_shows_its_code_and_cause(grpcurl):
    done = grpcurl("gradwire.v1.Gradwire/Evaluate", flags=["-d", '{"graph": "absent"}'])
    assert "NotFound" in done.stderr
    assert "'absent'" in done.stderr
