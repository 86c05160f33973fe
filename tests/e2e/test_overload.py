"""Batching, full queues and the memory budget."""

import asyncio
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc
import loops
import mlp
import numpy as np
import pytest
from support import SERVER, assert_close, eventually, fails, metric, model, normal, typed

import gradwire
import gradwire.aio
from gradwire import _proto as pb

MIB = 1 << 20
OPTIONS = {"grpc.enable_http_proxy": 0}


def table(mebibytes):
    graph = "(int64[N] i) => (float[N, 256] y) { y = Gather(w, i) }"
    return model(graph, w=np.ones((mebibytes << 10, 256), "float32"))


def test_calls_that_wait_are_merged_and_each_gets_its_own_answer(fresh_server):
    # Each call's rows are centred on their own mean, which would go wrong if they were joined.
    graph = """(int64[N] i) => (T[N, 1500] y) {
        rows = Gather(w, i)
        product = MatMul(rows, w)
        mean = ReduceMean(product, first)
        y = Sub(product, mean)
    }"""
    w = normal(1500, 1500)
    fresh_server.client.put("m", typed(graph, weights={"w": w}, first=[0]))

    async def call(client, number):
        rows = np.array([number, 7]) if number % 50 else np.array([number, 9999])
        if number % 50 == 0:
            with fails("INVALID_ARGUMENT", "9999"):
                await client.evaluate("m", {"i": rows})
            return None
        return rows, (await client.evaluate("m", {"i": rows}))["y"]

    async def burst():
        async with gradwire.aio.Client(fresh_server.address, options=OPTIONS) as client:
            return await asyncio.gather(*(call(client, number) for number in range(200)))

    def has_merged():
        for rows, y in filter(None, asyncio.run(burst())):
            product = w[rows] @ w
            assert_close(y, product - product.mean(axis=0))
        return metric(fresh_server, "batch_size_sum") > metric(fresh_server, "batch_size_count")

    eventually(has_merged)


def test_slow_calls_fill_only_their_own_line_and_stop_when_cancelled():
    with (
        gradwire.LocalServer(SERVER, "--max-calls", "256") as server,
        ThreadPoolExecutor(128) as pool,
    ):
        client = server.client
        client.put("spin", loops.spin())
        client.put("m", mlp.network())
        with gradwire.Client(server.address, options=OPTIONS) as slow:
            for _ in range(128):
                pool.submit(slow.evaluate, "spin", loops.ENDLESS)
            running = lambda: metric(server, "calls_in_flight", lane="compute")  # noqa: E731
            cores = client.info().threads
            eventually(lambda: metric(server, "calls_waiting") == max(128 - cores, 0))
            eventually(lambda: running() == 128)

            with fails("RESOURCE_EXHAUSTED", "128 calls like this one", "--max-calls"):
                client.evaluate("spin", loops.ENDLESS)
            assert metric(server, "rejections_total", reason="calls") == 1
            # None of these has a plan yet, so each needs a worker.
            assert client.evaluate("spin", {"x": [0.0], "last": 3})["y"] == 0
            assert client.jacobian("m", {"x": normal(2, 5)}, of="y", wrt="x")["x"].size == 60
            assert client.train("m", mlp.data(), **mlp.STEP).version == 2
        eventually(lambda: running() == 0)
        assert metric(server, "requests_total", code="CANCELLED") == 128


def test_updates_that_wait_leave_room_to_list_and_describe():
    with (
        gradwire.LocalServer(SERVER, "--max-calls", "2") as server,
        grpc.insecure_channel(server.address, list(OPTIONS.items())) as channel,
    ):
        client = server.client
        client.put("m", mlp.network())
        put = channel.stream_unary("/gradwire.v1.Gradwire/PutGraph")
        pieces = queue.SimpleQueue()
        uploads = [put.future(iter(pieces.get, None)) for _ in range(2)]
        try:
            eventually(lambda: metric(server, "calls_in_flight") == 2)
            assert list(client.list()) == ["m"]
            assert client.describe("m").version == 1
            with fails("RESOURCE_EXHAUSTED", "--max-calls"):
                client.label("m", "prod")
        finally:
            for _ in uploads:
                pieces.put(None)


def test_a_call_stops_at_its_deadline_whether_running_or_waiting(fresh_server):
    client = fresh_server.client
    client.put("spin", loops.spin())
    calls = client.info().threads + 2

    def expire(_):
        with fails("DEADLINE_EXCEEDED"):
            client.evaluate("spin", loops.ENDLESS, timeout=0.5)

    with ThreadPoolExecutor(calls) as pool:
        list(pool.map(expire, range(calls)))
    eventually(lambda: metric(fresh_server, "calls_in_flight") == 0)


@pytest.fixture
def tight():
    with gradwire.LocalServer(SERVER, "--memory-bytes", "64MiB") as server:
        yield server


def test_limits_shrink_with_the_budget_unless_they_are_set(tight):
    assert tight.client.info().limits["max_call_bytes"] == 32 * MIB
    with gradwire.LocalServer(SERVER, "--memory-bytes=64MiB", "--max-call-bytes=60MiB") as server:
        limits = server.client.info().limits
    assert (limits["max_call_bytes"], limits["memory_bytes"]) == (60 * MIB, 64 * MIB)


def test_graphs_tapes_and_calls_share_one_budget(tight):
    client = tight.client
    client.put("a", table(20))
    client.put("b", table(16))
    with fails("RESOURCE_EXHAUSTED", "memory budget"):
        client.put("c", table(14))
    assert list(client.list()) == ["a", "b"]

    large = {"i": np.zeros(7 << 10, "int64")}  # Its answer takes 7 MiB.
    client.put("sines", model("(float[N] x) => (float y) { s = Sin(x) y = ReduceSum(s) }"))
    inputs = {"x": np.ones(3 * MIB // 2, "float32")}
    tape = client.evaluate("sines", inputs, keep=gradwire.Keep(wrt="x")).tape
    assert metric(tight, "memory_bytes", use="tapes") > 6 * MIB
    assert client.evaluate("a", large)["y"].all()
    with fails("RESOURCE_EXHAUSTED", "memory budget"):
        client.evaluate("a", {"i": np.zeros(28 << 10, "int64")})
    assert metric(tight, "rejections_total", reason="memory") >= 1

    tape.release()
    client.delete("b")
    client.put("c", table(14))
    for name in "a", "c", "sines":
        client.delete(name)
    eventually(lambda: metric(tight, "memory_bytes") < 4096)


def test_endless_new_shapes_stay_within_the_plan_cache(tight):
    tight.client.put("m", mlp.network())
    for rows in range(1, 600):
        tight.client.gradient("m", {"x": normal(rows, 5)}, of="mean_square", wrt="x")
    assert 3 * MIB < metric(tight, "memory_bytes", use="plans") <= 4 * MIB
    assert metric(tight, "plan_cache_entries") < metric(tight, "plan_cache_misses_total")


def test_the_system_gets_back_the_memory_of_a_deleted_graph():
    # AddressSanitizer would hold on to it.
    env = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    with gradwire.LocalServer(SERVER, env=env) as server:
        idle = metric(server, "process_resident_memory_bytes")
        server.client.put("m", table(96))
        assert metric(server, "process_resident_memory_bytes") > idle + 96 * MIB
        server.client.delete("m")
        eventually(lambda: metric(server, "process_resident_memory_bytes") < idle + 48 * MIB)


def test_unknown_fields_and_unread_replies_cannot_get_past_the_budget(tight):
    tight.client.put("m", table(1))
    with grpc.insecure_channel(tight.address, list(OPTIONS.items())) as channel:
        nested = b"\x1a\x80\x80\x40" + b"\x7a\x00" * (MIB // 2)
        for path, request, mention in [
            ("/grpc.health.v1.Health/Check", bytes(2000), "1024 bytes"),
            ("/gradwire.v1.Gradwire/Evaluate", nested, "10000 fields"),
        ]:
            with pytest.raises(grpc.RpcError, match=mention):
                channel.unary_unary(path)(request)

        rows = {"name": "i", "int_values": [0] * 3000}  # Their answer takes 6 MB as numbers.
        request = pb.EvaluateRequest(graph="m", inputs=[rows]).SerializeToString()
        stream = channel.stream_stream("/gradwire.v1.Gradwire/StreamEvaluate")
        unread = [stream(iter([request] * 3)) for _ in range(16)]
        eventually(lambda: metric(tight, "rejections_total", reason="memory") > 0)
        eventually(lambda: metric(tight, "memory_bytes", use="requests") > 5 * MIB)
        for call in unread:
            call.cancel()
        eventually(lambda: metric(tight, "memory_bytes", use="requests") == 0)
