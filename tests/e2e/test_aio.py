"""What is particular to the asyncio client. The calls themselves are the blocking client's."""

import asyncio
import functools
import inspect
import threading

import loops
import mlp
import pytest
from support import QUADRATIC, assert_same, fails, versions

import gradwire

AT = {"x": [3], "y": [5]}
DIRECT = {"grpc.enable_http_proxy": 0}


class CallerError(Exception):
    pass


def in_loop(test):
    """Runs a coroutine function, whose argument `aio` becomes a client of that address."""

    async def run(aio, **fixtures):
        async with gradwire.aio.Client(aio, options=DIRECT) as connected:
            await asyncio.wait_for(test(aio=connected, **fixtures), 60)

    return functools.wraps(test)(lambda **fixtures: asyncio.run(run(**fixtures)))


@pytest.fixture
def aio(server, client):
    return server.address


@pytest.mark.parametrize("name", ["Client", "Stream", "Tape"])
def test_both_forms_have_the_same_calls(name):
    def calls(form):
        methods = inspect.getmembers(getattr(form, name), inspect.isfunction)
        return {k: inspect.signature(v).parameters for k, v in methods if not k.startswith("_")}

    assert calls(gradwire.aio) == calls(gradwire)


@in_loop
async def test_a_graphs_life(aio, client, tmp_path):
    await aio.put("m", mlp.network())
    result = await aio.train("m", mlp.data(50_000), batch_size=5000, **mlp.STEP)
    assert (result.version, result.steps) == (2, 10)
    exported = await aio.export("m", tmp_path / "m.onnx", external_data=True)
    await aio.put("copy", exported.path)
    assert_same(await aio.weights("copy"), client.weights("m"))
    await aio.delete("m")
    with fails("NOT_FOUND", "'m'"):
        await aio.describe("m")


@in_loop
async def test_tasks_get_their_own_replies(aio, put):
    graph = put(QUADRATIC)
    async with aio.stream() as stream:
        for calls in aio, stream:
            slopes = (calls.gradient(graph, AT | {"x": [x]}, wrt="x") for x in range(50))
            assert [g["x"] / 8 for g in await asyncio.gather(*slopes)] == [*range(50)]


@in_loop
async def test_a_tape_outlives_its_stream_and_not_its_block(aio, put):
    async with aio.stream() as stream:
        forward = await stream.evaluate(put(QUADRATIC), AT, keep=gradwire.Keep(wrt="x"))
    async with forward.tape as tape:
        assert (await tape.gradient([2]))["x"] == 48
    with fails("NOT_FOUND"):
        await gradwire.aio.Tape(aio, tape.handle).gradient()


@in_loop
async def test_calls_carry_on_after_a_failure_a_timeout_and_a_cancellation(aio, put):
    spin, quadratic = put(loops.spin()), put(QUADRATIC)
    async with aio.stream() as stream:
        for calls in aio, stream:
            with fails("NOT_FOUND", "'absent'"):
                await calls.evaluate("absent", AT)
            with fails("DEADLINE_EXCEEDED"):
                await calls.evaluate(spin, loops.ENDLESS, timeout=0.02)
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(calls.evaluate(spin, loops.ENDLESS), 0.02)
            assert (await calls.evaluate(quadratic, AT))["z"] == 46


@in_loop
async def test_online_training_from_an_async_source_with_an_async_listener(aio, network):
    promoted = asyncio.Queue()

    async def chunks():
        for version in 2, 3, 4:
            yield mlp.data()
            assert await promoted.get() == version

    async def promote(news):
        promoted.put_nowait((await aio.label(network, "prod", news.version)).number)

    assert (await aio.train_online(network, chunks(), published=promote, **mlp.STEP)).version == 4


@in_loop
async def test_a_source_that_blocks_does_not_hold_up_the_loop(aio, network):
    loop, answered = asyncio.get_running_loop(), threading.Event()

    def chunks():
        loop.call_soon_threadsafe(answered.set)
        assert answered.wait(10)
        yield mlp.data()

    assert (await aio.train(network, chunks(), **mlp.STEP)).version == 2


@in_loop
async def test_a_cancelled_train_and_failing_data_publish_nothing(aio, client, network):
    async def failing():
        yield mlp.data()
        await aio.info()  # Lets the server take the chunk and wait for the next.
        raise CallerError

    for _ in range(10):
        with pytest.raises(CallerError):
            await aio.train(network, failing(), **mlp.STEP)
    train = asyncio.create_task(
        aio.train(network, mlp.data(10_000), progress=lambda _: train.cancel(), **mlp.ENDLESS)
    )
    with pytest.raises(asyncio.CancelledError):
        await train
    await aio.train(network, mlp.data(), **mlp.STEP)
    assert versions(client, network) == [1, 2]


@in_loop
async def test_a_refusal_in_the_middle_of_sending_keeps_its_cause(aio):
    chunk = mlp.data(1000)
    for _ in range(30):
        with fails("NOT_FOUND", "'absent'"):
            await aio.train("absent", iter(lambda: chunk, None), **mlp.STEP)


@in_loop
async def test_the_blocking_client_works_inside_a_loop_but_cannot_await(aio, client, network):
    assert client.train(network, [mlp.data()], **mlp.STEP).version == 2
    with pytest.raises(TypeError, match=r"gradwire\.aio"):
        client.train(network, mlp.data(), progress=lambda _: asyncio.sleep(0), **mlp.STEP)
