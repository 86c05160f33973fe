"""Versions never change, and only a Train that finishes adds one."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mlp
import numpy as np
import pytest
from support import QUADRATIC, assert_close, assert_same, fails, normal, versions

import gradwire

ENDLESS_DATA = mlp.data(10_000)
X = {"x": normal(3, 5)}


class CallerError(Exception):
    pass


@pytest.fixture
def graph(put):
    return put(mlp.network())


def assert_nothing_was_published(client, graph):
    # Trains take turns, so this one starts once the other is over on the server too.
    result = client.train(graph, mlp.data(), timeout=60, **mlp.STEP)
    assert (result.parent_version, result.version) == (1, 2)
    assert [version.steps for version in client.describe(graph).versions] == [0, 1]
    assert_same(client.weights(graph, version=1), mlp.initial_weights())


def test_an_old_version_answers_as_before(client, graph):
    def answers(**version):
        evaluated = client.evaluate(graph, X, **version)
        gradient = client.gradient(graph, X, of="mean_square", wrt="x", **version)
        weights = client.weights(graph, **version)
        numbers = {evaluated.version, gradient.version, weights.version}
        return numbers, evaluated | gradient | weights

    _, before = answers()
    client.train(graph, mlp.data(), **mlp.STEP)
    numbers, latest = answers()
    assert numbers == {2}
    assert not any(np.array_equal(latest[name], before[name]) for name in before)
    numbers, pinned = answers(version=1)
    assert numbers == {1}
    assert_same(pinned, before)


def test_serving_sees_nothing_of_a_train_in_progress(client, graph):
    before = client.evaluate(graph, X)

    def check_and_stop(report):
        during = client.evaluate(graph, X)
        assert during.version == 1
        assert_same(during, before)
        if report.epoch == 2:
            raise CallerError

    with pytest.raises(CallerError):
        client.train(graph, ENDLESS_DATA, progress=check_and_stop, **mlp.ENDLESS)
    assert_nothing_was_published(client, graph)


def test_each_answer_is_that_of_the_version_it_names(client, graph):
    answers = []
    with ThreadPoolExecutor(3) as pool:
        trains = [
            pool.submit(client.train, graph, mlp.data(), epochs=200, **mlp.STEP) for _ in range(6)
        ]
        while not answers or not all(train.done() for train in trains):
            answers.append(client.evaluate(graph, X))
    lineage = sorted((train.result().parent_version, train.result().version) for train in trains)
    assert lineage == [(number, number + 1) for number in range(1, 7)]
    numbers = [answer.version for answer in answers]
    assert numbers == sorted(numbers)
    expected = {n: mlp.forward(client.weights(graph, version=n), X["x"])[1] for n in set(numbers)}
    for answer in answers:
        assert_close(answer["y"], expected[answer.version])


@pytest.mark.parametrize("progress", [False, lambda report: None], ids=["unary", "streamed"])
class TestAnUnfinishedTrainPublishesNothing:
    def test_deadline(self, client, graph, progress):
        with fails("DEADLINE_EXCEEDED"):
            client.train(graph, ENDLESS_DATA, progress=progress, timeout=0.2, **mlp.ENDLESS)
        assert_nothing_was_published(client, graph)

    def test_ctrl_c(self, client, graph, progress):
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            client.train(graph, ENDLESS_DATA, progress=progress, **mlp.ENDLESS)
        signal.signal(signal.SIGINT, previous)
        assert_nothing_was_published(client, graph)

    def test_diverging_loss(self, client, graph, progress):
        options = {"loss": mlp.OWN_LOSS, "optimizer": gradwire.SGD(lr=1e6), "epochs": 1000}
        with fails("FAILED_PRECONDITION", graph, "finite"):
            client.train(graph, X, progress=progress, **options)
        assert_nothing_was_published(client, graph)


@pytest.mark.parametrize("train_each_chunk", [False, True])
def test_data_that_fails_halfway_is_not_taken_for_the_whole(client, graph, train_each_chunk):
    def chunks():
        yield mlp.data()
        client.info()  # Lets the server take the chunk and wait for the next.
        raise CallerError

    for _ in range(30):
        with pytest.raises(CallerError):
            client.train(graph, chunks(), train_each_chunk=train_each_chunk, **mlp.STEP)
    assert_nothing_was_published(client, graph)


def test_a_put_during_a_train_wins(client, graph):
    replaced = threading.Event()

    def chunks():
        yield mlp.data()
        replaced.wait()

    def replace(report):
        client.put(graph, QUADRATIC)
        replaced.set()

    with fails("ABORTED", graph):
        client.train(graph, chunks(), train_each_chunk=True, progress=replace, **mlp.STEP)
    assert versions(client, graph) == [1, 2]
    assert list(client.describe(graph).outputs) == ["z"]


@pytest.mark.parametrize("train_each_chunk", [False, True])
def test_a_delete_ends_a_train_that_waits_for_data(client, graph, train_each_chunk):
    ended = threading.Event()

    def chunks():
        # More than gRPC's windows hold, so the server has begun to read.
        yield from [mlp.data(rows=20_000)] * 12
        client.delete(graph)
        ended.wait()

    with fails("ABORTED", graph):
        client.train(graph, chunks(), train_each_chunk=train_each_chunk, timeout=60, **mlp.STEP)
    ended.set()


def test_a_burst_of_updates_spares_the_older_and_the_labelled_versions(client, graph):
    kept = client.info().limits["max_trained_versions"]
    client.train(graph, mlp.data(), **mlp.STEP)
    time.sleep(1)  # Ages within a second count as alike.
    client.label(graph, "good", client.train(graph, mlp.data(), **mlp.STEP).version)
    for _ in range(2 * kept):
        latest = client.train(graph, mlp.data(), **mlp.STEP).version
    numbers = versions(client, graph)
    assert len(numbers) == kept + 2
    assert {1, 2, 3, *range(latest - kept // 2 + 1, latest + 1)} <= set(numbers)
    dropped = min(set(range(1, latest)) - set(numbers))
    with fails("NOT_FOUND", graph, f"version {dropped}"):
        client.evaluate(graph, X, version=dropped)
