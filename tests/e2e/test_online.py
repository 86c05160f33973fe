"""A stream of small steps, which publishes as it goes."""

import queue

import mlp
import numpy as np
import pytest
from support import assert_same, fails, versions

import gradwire

CHUNKS = [mlp.rows(mlp.data(60), start, start + 10) for start in range(0, 60, 10)]
NAMED = [gradwire.Chunk(chunk, f"chunk-{i}") for i, chunk in enumerate(CHUNKS)]
OPTIONS = {"loss": mlp.CROSS_ENTROPY, "batch_size": 5}


@pytest.fixture
def weights_after(client, put):
    """Those of a new network that has had a Train for each chunk."""

    def train(chunks):
        graph = put(mlp.network())
        for chunk in chunks:
            client.train(graph, chunk, **OPTIONS)
        return client.weights(graph)

    return train


def train_in_step(client, graph, chunks, between=lambda: None):
    """Sends each chunk once the one before is published."""
    published = queue.SimpleQueue()

    def paced():
        for chunk in chunks:
            yield chunk
            published.get(timeout=60)
            between()

    return client.train_online(graph, paced(), published=published.put, **OPTIONS)


def test_it_reports_each_step_and_each_version(client, network, weights_after):
    reports, published = [], []
    result = client.train_online(
        network, CHUNKS, progress=reports.append, published=published.append, **OPTIONS
    )
    assert [report.steps for report in reports] == [*range(1, 13)]
    step_losses = np.reshape([report.step_loss for report in reports], (6, 2))
    assert result.history.losses == pytest.approx(step_losses.mean(axis=1), rel=1e-12)
    assert (result.parent_version, result.steps) == (1, 12)
    assert published[-1] == gradwire.Published(result.version, 6)
    assert versions(client, network) == [1, *(news.version for news in published)]
    for news in published:
        expected = weights_after(CHUNKS[: news.chunks])
        assert_same(client.weights(network, version=news.version), expected)


def test_each_version_is_served_while_the_stream_is_open(client, network):
    served = []

    def evaluate():
        served.append(client.evaluate(network, {"x": CHUNKS[0]["x"]}).version)

    train_in_step(client, network, CHUNKS[:3], evaluate)
    assert served == [2, 3, 4]


def test_other_trains_get_their_turns_between_chunks(client, network, weights_after):
    other = CHUNKS[5]
    train_in_step(
        client, network, CHUNKS[:2], lambda: client.train(network, other, timeout=60, **OPTIONS)
    )
    assert_same(client.weights(network), weights_after([CHUNKS[0], other, CHUNKS[1], other]))


def test_a_stream_sent_again_skips_the_chunks_already_learnt(client, network, weights_after):
    client.train_online(network, NAMED[:4], **OPTIONS)
    published = []
    result = client.train_online(network, NAMED + NAMED, published=published.append, **OPTIONS)
    assert (result.steps, published[-1].chunks) == (4, 12)
    again = client.train_online(network, NAMED, **OPTIONS)
    assert (again.steps, again.version) == (0, result.version)
    assert_same(client.weights(network), weights_after(CHUNKS))


def test_what_was_published_outlives_a_failure(client, network, weights_after):
    poisoned = CHUNKS[2] | {"x": np.full((10, 5), np.nan)}
    with fails("FAILED_PRECONDITION", network, "finite"):
        train_in_step(client, network, [*CHUNKS[:2], poisoned])
    assert_same(client.weights(network), weights_after(CHUNKS[:2]))


def test_the_expected_version_is_checked_once(client, network):
    assert client.train_online(network, CHUNKS, expected_version=1, **OPTIONS).steps == 12
    with fails("ABORTED", network):
        client.train_online(network, CHUNKS, expected_version=1, **OPTIONS)
