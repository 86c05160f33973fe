"""Graphs on a plugin's device: mostly the simulator, and OpenVINO where it is built."""

import re
from concurrent.futures import ThreadPoolExecutor

import ascend_swish
import mlp
import numpy as np
import pytest
from support import SERVER, assert_close, eventually, fails, model, normal, unary, versions

import gradwire

DATA = mlp.data(40, dtype="float32")
X = {"x": DATA["x"]}
HAS_OPENVINO = SERVER.with_name("gradwire-plugin-openvino.so").exists()


def serve(*flags, device="npu-sim", **options):
    settings = [f"--plugin-option={device}:{key}={value}" for key, value in options.items()]
    return gradwire.LocalServer(SERVER, "--device", device, *settings, *flags)


def counter(server, name):
    return float(re.search(rf"^gradwire_device_{name}{{.*}} (\S+)$", server.metrics(), re.M)[1])


@pytest.fixture(scope="module")
def simulator():
    with serve() as server:
        yield server


@pytest.fixture(scope="module", params=["npu-sim", "openvino"])
def device(request, simulator):
    if request.param == "npu-sim":
        yield simulator
    elif not HAS_OPENVINO:
        pytest.skip("the openvino plugin is not built")
    else:
        with serve(device="openvino", target="CPU") as server:
            yield server


def put_twice(server, what):
    """As "here", on the server's device, and as "cpu"."""
    for name in ("here", "cpu"):
        server.client.put(name, what)
    server.client.set_device("cpu", "cpu")
    return server.client


def assert_all_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], "float32")


def test_swish_matches_huaweis_example_in_float16_and_the_formula_in_float32(simulator):
    """The numbers are from the Ascend C manual, and are themselves up to 0.24% off."""
    for dtype in ("float16", "float32"):
        simulator.client.put("swish", unary("Swish <alpha = 1.702> (x)", dtype))
        launches, fallbacks = (
            counter(simulator, f"{n}_total") for n in ("launches", "cpu_fallbacks")
        )
        given = np.array(ascend_swish.X.split(), dtype)
        actual = simulator.client.evaluate("swish", {"x": given})["y"]
        if dtype == "float16":
            np.testing.assert_allclose(actual, np.array(ascend_swish.Y.split(), float), rtol=4e-3)
        else:
            exact = given / (1 + np.exp(-float(np.float32(1.702)) * given.astype("float64")))
            np.testing.assert_allclose(actual, exact, rtol=5e-7)
        assert counter(simulator, "launches_total") == launches + 1
        assert counter(simulator, "cpu_fallbacks_total") == fallbacks


@pytest.mark.parametrize("kind", ["gradient", "jacobian", "hessian"])
def test_derivatives_agree_with_the_cpu(device, kind):
    client = put_twice(device, mlp.network("float32"))
    launches = counter(device, "launches_total")
    call = getattr(client, kind)
    here, cpu = (call(name, X, of="mean_square", wrt=["w1", "b2"]) for name in ("here", "cpu"))
    assert_all_close(here, cpu)
    assert counter(device, "launches_total") > launches


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": gradwire.Adam(lr=0.01), "validation": DATA, "early_stopping": 2},
        {"optimizer": gradwire.SGD(lr=0.1, momentum=0.9), "accumulate": 2, "clip_norm": 0.5},
    ],
)
def test_training_agrees_with_the_cpu_and_each_version_is_served(device, options):
    client = put_twice(device, mlp.network("float32"))
    for _ in range(2):
        for name in ("here", "cpu"):
            client.train(name, DATA, loss=mlp.CROSS_ENTROPY, epochs=3, batch_size=16, **options)
        assert_all_close(client.weights("here"), client.weights("cpu"))
        assert_all_close(client.evaluate("here", X), client.evaluate("cpu", X))


def test_training_through_a_loop_that_data_ends_agrees_with_the_cpu(device):
    graph = """(float[N, 5] x, int64 trips) => (float[N, 5] y) {
        y = Loop <body = body (int64 i, bool on, float[N, 5] h) => (bool next, float[N, 5] g) {
            next = Identity(on)
            product = MatMul(h, w)
            g = Tanh(product)
        }> (trips, , x)
    }"""
    client = put_twice(device, model(graph, w=normal(5, 5, dtype="float32") / 2))
    data = {**X, "trips": np.int64(3), "t": np.cos(X["x"])}
    for name in ("here", "cpu"):
        client.train(
            name, data, loss=gradwire.MeanSquaredError("y", "t"), batch_size=10, accumulate=2
        )
    assert_all_close(client.weights("here"), client.weights("cpu"))

    client.set_device("here", client.info().device, allow_float16=True)
    client.train("here", data, loss=gradwire.MeanSquaredError("y", "t"))
    places = client.describe("here").placements
    client.set_device("here", None)
    assert {place.device for place in places if place.operation == "AdamUpdate"} == {"cpu"}


def test_weights_stay_on_the_device_and_leave_with_their_graph():
    weight = normal(200, 200, dtype="float32") / 20
    graph = "(float[N, 200] x) => (float[N, 200] y) { h = MatMul(x, w) y = Tanh(h) }"
    rows = {"x": normal(2, 200, dtype="float32")}
    with serve() as server:
        server.client.put("m", model(graph, w=weight))
        for _ in range(5):
            server.client.evaluate("m", rows)
        assert counter(server, "in_bytes_total") == weight.nbytes + 5 * rows["x"].nbytes
        assert counter(server, "out_bytes_total") == 5 * rows["x"].nbytes

        # Fifty steps move the weight and its two moments once each way, and compile once.
        data, loss = {**rows, "t": rows["x"]}, gradwire.MeanSquaredError("y", "t")
        server.client.train("m", data, loss=loss, epochs=50)
        assert counter(server, "in_bytes_total") < 8 * weight.nbytes
        assert counter(server, "out_bytes_total") < 7 * weight.nbytes
        compiles = counter(server, "compiles_total")
        server.client.train("m", data, loss=loss)
        server.client.evaluate("m", rows)
        assert counter(server, "compiles_total") == compiles

        server.client.delete("m")
        eventually(lambda: counter(server, "memory_bytes") == 0)


def test_describe_says_what_runs_where_and_why(simulator):
    graph = """(int64[N] x) => (float[N, 3] y) {
        rows = Gather(table, x)
        hidden = Tanh(rows)
        y = Softmax(hidden)
    }"""
    described = simulator.client.put("m", model(graph, table=normal(9, 3, dtype="float32")))
    assert (described.device, described.allow_float16) == ("npu-sim", False)
    assert {place.operation: (place.device, place.reason) for place in described.placements} == {
        "Gather": ("cpu", "the CPU checks its indices or its divisor"),
        "Tanh": ("npu-sim", ""),
        "Softmax": ("cpu", "the simulator has no kernel for it"),
    }
    with fails("INVALID_ARGUMENT", "Gather"):
        simulator.client.evaluate("m", {"x": [9]})
    reasons = {place.reason for place in simulator.client.put("m", mlp.network()).placements}
    assert reasons == {"the device has no float64"}


def test_float16_arithmetic_is_opt_in_and_spares_the_update(simulator):
    client = put_twice(simulator, mlp.network("float32"))
    exact = client.evaluate("cpu", X)["y"]
    assert_close(client.evaluate("here", X)["y"], exact, "float32")
    client.set_device("here", "npu-sim", allow_float16=True)
    assert 1e-5 < np.abs(client.evaluate("here", X)["y"] - exact).max() < 1e-2
    client.train("here", DATA, loss=mlp.CROSS_ENTROPY)
    places = client.describe("here").placements
    assert {place.device for place in places if place.operation == "AdamUpdate"} == {"cpu"}
    client.set_device("here", None)
    assert not client.describe("here").allow_float16


def test_a_graphs_choice_is_stored(tmp_path):
    def start(*flags):
        return gradwire.LocalServer(SERVER, "--data-dir", tmp_path, *flags)

    with start("--plugin", "npu-sim") as server:
        assert server.client.put("m", mlp.network("float32")).device == "cpu"
        with fails("NOT_FOUND", "no device 'npu'", "cpu, npu-sim"):
            server.client.set_device("m", "npu")
        server.client.set_device("m", "npu-sim")
    with start() as server:
        assert server.client.describe("m").device == "cpu"
        assert "npu-sim is not loaded" in server.log()
    with start("--plugin", "npu-sim") as server:
        assert server.client.describe("m").device == "npu-sim"


def test_a_device_error_fails_the_call_and_publishes_nothing():
    with serve(fault="error", fault_launch=7) as server:
        client = put_twice(server, mlp.network("float32"))
        with fails("INTERNAL", "device 'npu-sim'", "an injected fault"):
            client.train("here", DATA, epochs=20, **mlp.STEP)
        assert (versions(client, "here"), counter(server, "errors_total")) == ([1], 1)
        assert_all_close(client.evaluate("here", X), client.evaluate("cpu", X))


@pytest.mark.parametrize("fault", ["hang", "block"])
def test_a_hang_fails_its_calls_and_leaves_cpu_graphs_serving(fault):
    flags = ["--device-timeout", "1", "--threads", "1"]
    with serve(*flags, fault=fault, fault_seconds=1.5) as server, ThreadPoolExecutor(8) as pool:
        client = put_twice(server, mlp.network("float32"))
        # More than the server has workers.
        stuck = [pool.submit(client.evaluate, "here", X) for _ in range(8)]
        eventually(lambda: counter(server, "launches_total") == 1)
        expected = client.evaluate("cpu", X)
        assert not any(call.done() for call in stuck)
        for call in stuck:
            with fails("UNAVAILABLE", "device 'npu-sim'", "not answered for over 1 s"):
                call.result()

        eventually(lambda: counter(server, "run_seconds_total") > 1)
        assert_all_close(client.evaluate("here", X), expected)


def test_the_server_stops_though_its_device_hangs():
    with serve("--device-timeout", "0.2", fault="block") as server:
        server.client.put("m", mlp.network("float32"))
        with fails("DEADLINE_EXCEEDED"):
            server.client.evaluate("m", X, timeout=0.1)


def test_what_does_not_compile_runs_on_the_cpu():
    with serve(fault="refuse") as server:
        client = put_twice(server, mlp.network("float32"))
        assert_all_close(client.evaluate("here", X), client.evaluate("cpu", X))
        assert (counter(server, "launches_total"), counter(server, "cpu_fallbacks_total")) == (0, 1)
        assert any("an injected refusal" in p.reason for p in client.describe("here").placements)


def test_a_full_device_fails_the_call_that_does_not_fit():
    with serve(memory_bytes=10_000) as server:
        server.client.put("m", mlp.network("float32"))
        with fails("RESOURCE_EXHAUSTED", "device 'npu-sim'", "no room"):
            server.client.evaluate("m", {"x": normal(1000, 5, dtype="float32")})
        assert server.client.evaluate("m", X)["y"].shape == (40, 3)


def test_a_weight_with_one_nan_is_refused(device):
    client = put_twice(device, mlp.network("float32"))
    name, weight = max(client.weights("here").items(), key=lambda item: item[1].size)
    weight = weight.copy()
    weight.flat[weight.size // 2] = np.nan
    with fails("INVALID_ARGUMENT", name, "not finite"):
        client.set_weights("here", {name: weight})


def test_a_devices_intermediates_count_against_the_calls_limit():
    graph = """(float[N, 1] x, float[1, N] across) => (float[N, 1] y) {
        square = Mul(x, across)
        y = MatMul(square, x)
    }"""
    with serve("--max-call-bytes", "10000000") as server:
        server.client.put("m", model(graph))
        x = np.ones((2000, 1), "float32")
        with fails("RESOURCE_EXHAUSTED"):
            server.client.evaluate("m", {"x": x, "across": x.T})
        assert counter(server, "launches_total") == 0


def test_calls_that_wait_for_a_device_leave_places_for_the_cpu():
    with (
        serve("--max-calls", "4", fault="hang", fault_seconds=1.5) as server,
        ThreadPoolExecutor(8) as pool,
    ):
        client = put_twice(server, mlp.network("float32"))
        calls = [pool.submit(client.evaluate, "here", X) for _ in range(8)]
        eventually(lambda: sum(call.done() for call in calls) >= 6)
        assert client.evaluate("cpu", X)["y"].shape[0] == len(X["x"])
        with fails("RESOURCE_EXHAUSTED", "device 'npu-sim' is busy"):
            client.evaluate("here", X)
