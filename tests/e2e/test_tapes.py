import time

import loops
import mlp
import numpy as np
import pytest
from support import assert_close, fails, normal, unary

import gradwire

X = normal(4, 5)
KEEP = gradwire.Keep(of="y", wrt=["x", "w1"])


def check(result, cotangent, x=X, dtype="float64"):
    weights = mlp.initial_weights(dtype)
    assert (list(result), result.version) == (["x", "w1"], 1)
    assert_close(result.value, mlp.forward(weights, x)[1], dtype)
    for name in result:
        assert_close(result[name], mlp.backward(weights, x, cotangent)[name], dtype)


def assert_gone(tape):
    with fails("NOT_FOUND", "tape"):
        tape.gradient()


@pytest.fixture
def graph(put):
    return put(mlp.network())


def test_many_uses_and_then_a_last(client, put, dtype):
    x, cotangents = X.astype(dtype), normal(3, 4, 3, dtype=dtype)
    forward = client.evaluate(put(mlp.network(dtype)), {"x": x}, outputs="hidden", keep=KEEP)
    assert list(forward) == ["hidden"]
    assert_close(forward["hidden"], mlp.forward(mlp.initial_weights(dtype), x)[0], dtype)

    check(forward.tape.gradient(), np.ones((4, 3)), x, dtype)
    many = forward.tape.gradient(cotangents)
    for i, cotangent in enumerate(cotangents):
        one = forward.tape.gradient(cotangent.tolist(), release=i == 2)
        check(one, cotangent, x, dtype)
        assert_close(many["w1"][i], one["w1"], dtype)
    assert_gone(forward.tape)


def test_through_a_loop(client, put):
    keep = gradwire.Keep(wrt="x")
    with client.evaluate(put(loops.power()), {"x": [3], "n": 4}, keep=keep).tape as tape:
        assert [tape.gradient([c])["x"] for c in (1, -2)] == [108, -216]
    assert_gone(tape)


def test_another_client_can_use_and_release_it(server, client, graph):
    tape = client.evaluate(graph, {"x": X}, keep=KEEP).tape
    with gradwire.Client(server.address, options={"grpc.enable_http_proxy": 0}) as other:
        same = gradwire.Tape(other, tape.handle)
        check(same.gradient(), np.ones((4, 3)))
        same.release()
    assert_gone(tape)
    tape.release()


def test_a_wrong_cotangent_does_not_spend_it(client, graph):
    tape = client.evaluate(graph, {"x": X}, keep=KEEP).tape
    with fails("INVALID_ARGUMENT", "cotangent", "[4, 3]", "[3, 4]"):
        tape.gradient(np.ones((3, 4)), release=True)
    check(tape.gradient(release=True), np.ones((4, 3)))


def test_it_expires(client, graph):
    brief = client.evaluate(graph, {"x": X}, keep=gradwire.Keep(wrt="x", ttl=0.05)).tape
    with client.evaluate(graph, {"x": X}, keep=KEEP).tape as lasting:
        time.sleep(0.1)
        assert_gone(brief)
        check(lasting.gradient(), np.ones((4, 3)))


def test_it_pins_its_version_across_train_and_delete(client, graph):
    with client.evaluate(graph, {"x": X}, keep=KEEP).tape as tape:
        for _ in range(client.info().limits["max_trained_versions"] + 1):
            client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY, optimizer=gradwire.Adam(0.1))
        check(tape.gradient(), np.ones((4, 3)))
        client.delete(graph)
        check(tape.gradient(), np.ones((4, 3)))


def test_tapes_count_against_a_memory_limit(small_server):
    client = small_server.client
    limit = client.info().limits["max_tape_bytes"]
    client.put("tanh", unary("Tanh(x)", "float64"))
    x, tapes = np.zeros(limit // 64), []

    def keep(count):
        for _ in range(count):
            tapes.append(client.evaluate("tanh", {"x": x}, keep=gradwire.Keep(wrt="x")).tape)

    with fails("RESOURCE_EXHAUSTED", str(limit)):
        keep(limit // x.nbytes + 1)
    assert tapes.pop().gradient(release=True)["x"].all()
    keep(1)
    tapes.pop().release()
    keep(1)
    for tape in tapes:
        assert tape.gradient(release=True)["x"].all()


def test_faults(client, graph):
    too_long = client.info().limits["max_tape_seconds"] + 1
    for options, code, mention in [
        ({"wrt": "ghost"}, "NOT_FOUND", "'ghost'"),
        ({"wrt": []}, "INVALID_ARGUMENT", "wrt"),
        *(({"wrt": "x", "ttl": t}, "INVALID_ARGUMENT", "ttl") for t in (0, -1, np.nan, too_long)),
    ]:
        with fails(code, mention):
            client.evaluate(graph, {"x": X}, keep=gradwire.Keep(**options))
    assert_gone(gradwire.Tape(client, "made-up"))
    with pytest.raises(AttributeError, match="keep="):
        client.evaluate(graph, {"x": X}).tape.release()


def test_a_last_use_whose_reply_is_too_large_leaves_the_tape(server_binary):
    with gradwire.LocalServer(server_binary, "--max-message-bytes", "20000") as server:
        server.client.put("m", mlp.network())
        tape = server.client.evaluate("m", {"x": X}, keep=KEEP).tape
        with fails("RESOURCE_EXHAUSTED", "--max-message-bytes"):
            tape.gradient(normal(100, 4, 3), release=True)
        check(tape.gradient(release=True), np.ones((4, 3)))
        with fails("NOT_FOUND"):
            gradwire.Tape(server.client, tape.handle).gradient()


def test_a_last_use_frees_a_tape_for_an_inner_tensor(client, put):
    tape = client.evaluate(put(mlp.network()), {"x": X}, keep=gradwire.Keep(wrt="hidden")).tape
    assert tape.gradient(release=True)["hidden"].shape == (4, 7)
    with fails("NOT_FOUND"):
        gradwire.Tape(client, tape.handle).gradient()
