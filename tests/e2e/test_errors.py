"""Each fault gets its status code and a message that names the cause, and the server carries on."""

import grpc
import mlp
import numpy as np
import pytest
from support import HEADER, QUADRATIC, assert_close, fails, model, normal, versions

import gradwire
from gradwire import _proto as pb

X = {"x": normal(2, 5)}
BAD, MISSING = "INVALID_ARGUMENT", "NOT_FOUND"


@pytest.fixture
def graph(client, put):
    """A network that must be unchanged, and answering, after the test."""
    name = put(mlp.network())
    yield name
    assert versions(client, name) == [1]
    assert_close(client.evaluate(name, X)["y"], mlp.forward(mlp.initial_weights(), X["x"])[1])


def test_an_unknown_graph(client):
    calls = [
        lambda: client.evaluate("absent", X),
        lambda: client.gradient("absent", X, wrt="x"),
        lambda: client.train("absent", X, loss="y"),
        lambda: client.train("absent", [X], loss="y"),
        lambda: client.train("absent", mlp.data(100_000), loss="y"),
        lambda: client.weights("absent"),
        lambda: client.describe("absent"),
        lambda: client.delete("absent"),
    ]
    for call in calls:
        with fails(MISSING, "'absent'"):
            call()


@pytest.mark.parametrize(
    ("options", "code", "mentions"),
    [
        ({"version": 7}, MISSING, ["version 7"]),
        ({"outputs": ["z"]}, MISSING, ["'z'"]),
        ({"inputs": X | {"image": np.ones(1)}}, MISSING, ["'image'"]),
        ({"inputs": X | {"image": [1]}}, MISSING, ["'image'"]),
        ({"inputs": {}}, BAD, ["'x'"]),
        ({"inputs": {"x": normal(2, 4)}}, BAD, ["'x'", "[N, 5]", "[2, 4]"]),
        ({"inputs": {"x": normal(5)}}, BAD, ["'x'", "[N, 5]", "[5]"]),
        ({"inputs": {"x": np.ones((2, 5), "int32")}}, BAD, ["'x'", "float64", "int32"]),
    ],
)
def test_evaluate(client, graph, options, code, mentions):
    with fails(code, graph, *mentions):
        client.evaluate(graph, **{"inputs": X} | options)


def test_axes_that_share_a_name_must_agree(client, put):
    with fails(BAD, "N", "'y'", "2", "3"):
        client.evaluate(put(QUADRATIC), {"x": [1, 2], "y": [1, 2, 3]})


def test_a_fault_while_computing_names_the_node(client, put):
    graph = put(model("(int32[N] a, int32[N] b) => (int32[N] y) { [ratio] y = Div(a, b) }"))
    with fails(BAD, graph, "'ratio'", "zero"):
        client.evaluate(graph, {"a": [1, 2], "b": [1, 0]})
    assert client.evaluate(graph, {"a": [6], "b": [2]})["y"] == 3


def test_a_result_too_large_is_refused(client, put):
    graph = put(model("(float[N, 1] a, float[N] b) => (float[N, N] y) { y = Add(a, b) }"))
    with fails("RESOURCE_EXHAUSTED", graph):
        client.evaluate(graph, {"a": np.ones((10**6, 1), "f4"), "b": np.ones(10**6, "f4")})


@pytest.mark.parametrize(
    ("options", "code", "mentions"),
    [
        ({"of": "z"}, MISSING, ["'z'"]),
        ({"wrt": "w9"}, MISSING, ["'w9'"]),
        ({"wrt": []}, BAD, ["wrt"]),
        ({"cotangent": normal(3, 2)}, BAD, ["cotangent", "[2, 3]", "[3, 2]"]),
        ({"cotangent": np.ones((2, 3), "float32")}, BAD, ["cotangent", "float64", "float32"]),
    ],
)
def test_gradient(client, graph, options, code, mentions):
    with fails(code, graph, *mentions):
        client.gradient(graph, X, **{"of": "y", "wrt": "x", "cotangent": normal(2, 3)} | options)


def test_an_integer_has_no_gradient(client, put):
    graph = put(model("(int64 n) => (float y) { y = Cast <to = 1> (n) }"))
    with fails(BAD, graph, "'n'", "int64"):
        client.gradient(graph, {"n": 1}, wrt="n")


@pytest.mark.parametrize("progress", [False, lambda report: None], ids=["unary", "streamed"])
@pytest.mark.parametrize(
    ("options", "code", "mentions"),
    [
        ({"loss": gradwire.CrossEntropy("logits", "label")}, MISSING, ["'logits'"]),
        ({"loss": "y", "data": X}, BAD, ["'y'", "[2, 3]"]),
        ({"trainable": ["w9"]}, MISSING, ["'w9'"]),
        ({"data": X}, BAD, ["'label'"]),
        ({"data": {"label": [0, 1]}}, BAD, ["'x'"]),
        ({"data": X | {"label": [0, 1, 2]}}, BAD, ["'label'", "2", "3"]),
        ({"data": X | {"label": [0, 3]}}, BAD, ["'label'", "3"]),
        ({"data": X | {"label": [0, -1]}}, BAD, ["'label'", "-1"]),
        ({"data": X | {"label": np.zeros(2)}}, BAD, ["'label'", "float64"]),
        ({"data": mlp.data(0)}, BAD, ["rows"]),
        ({"data": X | {"target": normal(2, 1)}, "loss": mlp.SQUARED_ERROR}, BAD, ["'target'"]),
        ({"data": {"x": X["x"] * np.nan, "label": [0, 1]}}, "FAILED_PRECONDITION", ["finite"]),
        ({"epochs": 0}, BAD, ["epochs"]),
        ({"batch_size": -1}, BAD, ["batch", "-1"]),
        ({"optimizer": gradwire.SGD(lr=-1)}, BAD, ["learning", "-1"]),
        ({"optimizer": gradwire.Adam(betas=(1, 0.9))}, BAD, ["beta1"]),
        ({"clip_norm": -1}, BAD, ["clip_norm", "-1"]),
        ({"accumulate": 0}, BAD, ["accumulate"]),
        ({"schedule": gradwire.Step(0)}, BAD, ["every"]),
        ({"trainable": "q*"}, MISSING, ["'q*'"]),
        ({"ties": [("w1", "w2")]}, BAD, ["'w1'", "'w2'"]),
        ({"early_stopping": 2}, BAD, ["validation"]),
        ({"validation": X}, BAD, ["'label'"]),
        ({"loss": gradwire.CrossEntropy("y", "label", class_weights=[1, 2])}, BAD, ["2", "3"]),
        ({"loss": gradwire.CrossEntropy("y", "label", smoothing=2)}, BAD, ["smoothing"]),
        ({"request_id": "x" * 129}, BAD, ["128"]),
    ],
)
def test_train(client, graph, options, code, mentions, progress):
    defaults = {"data": mlp.data(), "loss": mlp.CROSS_ENTROPY}
    with fails(code, graph, *mentions):
        client.train(graph, progress=progress, **defaults | options)


@pytest.mark.parametrize(
    ("options", "mentions"),
    [
        ({"data": []}, ["data"]),
        ({"data": [mlp.data(), X]}, ["'label'"]),
        ({"data": mlp.data(100_000) | {"label": np.zeros(100_001, int)}}, ["'label'", "100001"]),
        (
            {"data": [mlp.data()], "train_each_chunk": True, "schedule": gradwire.Cosine()},
            ["steps"],
        ),
        ({"data": mlp.data(), "trainable": []}, ["trainable"]),
    ],
)
def test_train_on_chunks(client, graph, options, mentions):
    with fails(BAD, *mentions):
        client.train(graph, loss=mlp.CROSS_ENTROPY, **options)


def test_an_unknown_weight(client, graph):
    with fails(MISSING, graph, "'w9'"):
        client.weights(graph, ["w1", "w9"])


def with_body(body, **weights):
    return model(f"(float[N, 3] x) => (float[N, 3] y) {{ {body} }}", **weights)


def with_short_weight():
    broken = with_body("y = Add(x, bias)", bias=np.ones(3, "float32"))
    broken.graph.initializer[0].raw_data = bytes(8)
    return broken


BROKEN_MODELS = {
    "empty": (b"", BAD, ["model"]),
    "not ONNX": (b"PK\x03\x04" + bytes(100), BAD, ["ONNX"]),
    "cut short": (mlp.network().SerializeToString()[:300], BAD, ["ONNX"]),
    "bad text": (HEADER + "g (float x) => (float y) {\n y = Neg(x }", BAD, ["line: 3"]),
    "not UTF-8": (b"caf\xe9 au lait", BAD, ["ONNX"]),
    "dangling name": (with_body("y = Add(x, ghost)"), BAD, ["'ghost'"]),
    "no such output": (with_body("z = Neg(x)"), BAD, ["'y'"]),
    "defined twice": (with_body("y = Neg(x) y = Relu(x)"), BAD, ["'y'"]),
    "cycle": (with_body("t = Add(x, y) y = Neg(t)"), BAD, ["cycle"]),
    "too few inputs": (with_body("y = Add(x)"), BAD, ["Add"]),
    "short weight": (with_short_weight(), BAD, ["'bias'", "8", "12"]),
    "dtypes differ": (with_body("y = Add(x, b)", b=np.ones(3)), BAD, ["Add", "float64"]),
    "shapes differ": (with_body("y = MatMul(x, w)", w=np.ones((4, 3), "f4")), BAD, ["MatMul"]),
    "unknown operators": (with_body("t = Foo(x) y = Bar(t)"), "UNIMPLEMENTED", ["Foo", "Bar"]),
}


@pytest.mark.parametrize("fault", BROKEN_MODELS)
def test_a_broken_model_leaves_the_old_one_serving(client, graph, fault):
    broken, code, mentions = BROKEN_MODELS[fault]
    with fails(code, *mentions):
        client.put(graph, broken)


@pytest.mark.parametrize("name", ["", "a b", "a/b", ".hidden", "line\nbreak", "n" * 129])
def test_a_bad_graph_name(client, name):
    with fails(BAD, "name"):
        client.put(name, QUADRATIC)
    assert client.list() == {}


def evaluate_bytes(channel, request):
    try:
        channel.unary_unary("/gradwire.v1.Gradwire/Evaluate")(request)
    except grpc.RpcError as error:
        raise gradwire.Error(error.code(), error.details()) from None


@pytest.mark.parametrize(
    ("tensors", "mentions"),
    [
        ([{"dtype": "FLOAT64", "shape": [2, 5], "raw": bytes(79)}], ["79", "80"]),
        ([{"dtype": "FLOAT64", "shape": [2, 5], "raw": bytes(88)}], ["88", "80"]),
        ([{"shape": [2, 5], "values": range(9)}], ["9", "10"]),
        ([{"shape": [2, 5], "raw": bytes(80)}], ["dtype"]),
        ([{"dtype": 99, "shape": [2, 5], "raw": bytes(80)}], ["dtype"]),
        ([{"dtype": "FLOAT64", "shape": [-2, 5], "raw": bytes(80)}], ["-2"]),
        ([{"dtype": "FLOAT64", "shape": [1, 5], "raw": bytes(40), "values": range(5)}], ["raw"]),
        ([{"values": range(5)}] * 2, ["twice"]),
    ],
)
def test_a_malformed_tensor(channel, graph, tensors, mentions):
    request = pb.EvaluateRequest(graph=graph, inputs=[pb.Tensor(name="x", **t) for t in tensors])
    with fails(BAD, "'x'", *mentions):
        evaluate_bytes(channel, request.SerializeToString())


def test_a_shape_whose_size_overflows(channel, graph):
    tensor = pb.Tensor(name="x", dtype="FLOAT64", shape=[2**62, 5], raw=b"")
    with fails("RESOURCE_EXHAUSTED", "'x'", str(2**62)):
        evaluate_bytes(
            channel, pb.EvaluateRequest(graph=graph, inputs=[tensor]).SerializeToString()
        )


def test_a_request_that_is_no_message(channel, graph):
    with fails(BAD, "EvaluateRequest"):
        evaluate_bytes(channel, b"\x0a\x7fshort")
