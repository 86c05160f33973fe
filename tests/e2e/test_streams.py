import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import loops
import mlp
import numpy as np
import pytest
from forms import check_every_kind, diagonals, power
from support import QUADRATIC, eventually, fails, normal

import gradwire


@pytest.fixture
def stream(client):
    with client.stream() as opened:
        yield opened


def slope(stream, graph, x):
    return stream.gradient(graph, {"x": [x], "y": [0]}, wrt="x")["x"].item()


def test_every_kind_goes_over_the_streams(server, stream, put, dtype):
    graph, x = put(loops.power(dtype)), np.array([0.5, 2], dtype)
    check_every_kind(stream, graph, {"x": x, "n": 4}, "x", diagonals(*power(x, 4)), dtype)
    stream.close()

    def methods():
        lines = [line for line in server.metrics().splitlines() if f'"{graph}"' in line]
        return {line.split('method="')[1].split('"')[0] for line in lines if "method=" in line}

    eventually(lambda: methods() == {"PutGraph", "StreamEvaluate", "StreamGradient"})


def test_a_failing_request_in_the_middle(stream, put):
    graph = put(QUADRATIC)
    for x in range(3):
        assert slope(stream, graph, x) == 8 * x
        with fails("NOT_FOUND", "'absent'"):
            slope(stream, "absent", x)
        assert stream.evaluate(graph, {"x": [x], "y": [1]})["z"] == 4 * x**2 + 2
        with fails("INVALID_ARGUMENT", graph, "'y'"):
            stream.evaluate(graph, {"x": [x]})


def test_each_request_gets_the_latest_version(client, stream, put):
    graph, inputs = put(mlp.network()), {"x": normal(2, 5)}
    assert stream.evaluate(graph, inputs).version == 1
    client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY)
    assert [stream.evaluate(graph, inputs, version=v).version for v in (None, 1)] == [2, 1]


def test_it_carries_on_after_a_timeout_and_after_ctrl_c(stream, put):
    spin, quadratic = put(loops.spin()), put(QUADRATIC)
    with fails("DEADLINE_EXCEEDED"):
        stream.evaluate(spin, loops.ENDLESS, timeout=0.05)
    assert stream.evaluate(quadratic, {"x": [1], "y": [1]}, timeout=60)["z"] == 6

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            stream.evaluate(spin, loops.ENDLESS)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert stream.evaluate(quadratic, {"x": [2], "y": [1]})["z"] == 18


def test_threads_get_their_own_replies(stream, put):
    graph = put(QUADRATIC)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda x: slope(stream, graph, x) / 8, range(200))) == [*range(200)]


def test_a_tape_outlives_its_stream_and_no_thread_does(client, put):
    graph, before = put(QUADRATIC), set(threading.enumerate())
    with client.stream() as stream:
        tape = stream.evaluate(graph, {"x": [3], "y": [5]}, keep=gradwire.Keep(wrt="x")).tape
        assert tape.gradient([2])["x"] == 48
    assert tape.gradient(release=True)["x"] == 24
    eventually(lambda: set(threading.enumerate()) <= before)


def test_an_open_stream_does_not_hold_up_a_server_that_stops(server_binary):
    with gradwire.LocalServer(server_binary, "--shutdown-grace", "0") as server:
        server.client.put("m", QUADRATIC)
        with server.client.stream() as stream:
            assert slope(stream, "m", 1) == 8
            server.process.terminate()
            assert server.process.wait(60) == 0
            with fails("UNAVAILABLE"):
                slope(stream, "m", 1)
