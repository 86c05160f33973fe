"""Setting weights, applying gradients, and the guards that every update may carry."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import mlp
import numpy as np
import pytest
from support import assert_close, assert_same, fails, normal, versions

import gradwire

# Each takes a number, which makes it another request.
UPDATES = {
    "train": lambda client, graph, n, **guard: client.train(
        graph, mlp.data(20 + n), **mlp.STEP, **guard
    ),
    "streamed": lambda client, graph, n, **guard: client.train(
        graph, [mlp.data(20 + n)], **mlp.STEP, **guard
    ),
    "set_weights": lambda client, graph, n, **guard: client.set_weights(
        graph, {"b2": [n, 0, 0]}, **guard
    ),
    "apply_gradients": lambda client, graph, n, **guard: client.apply_gradients(
        graph, {"b2": [n, 1, 1]}, **guard
    ),
}
each_update = pytest.mark.parametrize("update", UPDATES.values(), ids=UPDATES)


def test_set_weights_replaces_those_named(client, network):
    new = {"w1": normal(5, 7), "b2": np.array([1.0, 2, 3])}
    result = client.set_weights(network, new | {"b2": [1, 2, 3]})
    assert (result.version, result.parent_version, result.steps) == (2, 1, 0)
    assert client.versions(network)[-1].origin == "set_weights"
    weights, x = mlp.initial_weights() | new, normal(2, 5)
    assert_same(client.weights(network), weights)
    assert_close(client.evaluate(network, {"x": x})["y"], mlp.forward(weights, x)[1])


def test_set_weights_leaves_the_optimiser_state(client, put, network):
    untouched = put(mlp.network())
    for graph in network, untouched, network, untouched:
        client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY)
        client.set_weights(network, client.weights(network))
    assert_same(client.weights(network), client.weights(untouched))


@pytest.mark.parametrize("optimizer", [gradwire.AdamW(0.1), gradwire.SGD(0.1, 0.9)], ids=repr)
def test_applied_gradients_share_trains_steps_and_state(client, put, network, optimizer):
    data, options = mlp.data(loss=mlp.OWN_LOSS), {"optimizer": optimizer, "clip_norm": 0.5}
    client.train(network, data, loss=mlp.OWN_LOSS, **options)
    for _ in range(2):
        gradients = client.gradient(network, data, of=mlp.OWN_LOSS, wrt=mlp.initial_weights())
        assert client.apply_gradients(network, gradients, **options).steps == 1
    latest = client.versions(network)[-1]
    assert (latest.origin, latest.steps) == ("apply_gradients", 3)

    trained = put(mlp.network())
    client.train(trained, data, loss=mlp.OWN_LOSS, epochs=3, **options)
    for name, expected in client.weights(trained).items():
        assert_close(client.weights(network)[name], expected)


def test_a_weight_without_a_gradient_takes_no_step(client, network):
    initial, optimizer = mlp.initial_weights(), gradwire.SGD(lr=1, weight_decay=1)
    client.apply_gradients(network, {"b2": [0, 0, 0]}, optimizer=optimizer)
    assert_same(client.weights(network), initial | {"b2": np.zeros(3)})


@pytest.mark.parametrize("method", ["set_weights", "apply_gradients"])
@pytest.mark.parametrize(
    ("tensors", "code", "mentions"),
    [
        ({"w9": [1.0]}, "NOT_FOUND", ["'w9'"]),
        ({"b2": np.zeros(4)}, "INVALID_ARGUMENT", ["'b2'", "[3]", "[4]"]),
        ({"b2": np.zeros(3, "float32")}, "INVALID_ARGUMENT", ["'b2'", "float32"]),
        ({}, "INVALID_ARGUMENT", []),
    ],
)
def test_a_faulty_tensor_publishes_nothing(client, network, method, tensors, code, mentions):
    with fails(code, network, *mentions):
        getattr(client, method)(network, tensors)
    assert versions(client, network) == [1]


@pytest.mark.parametrize("method", ["set_weights", "apply_gradients"])
def test_what_is_not_finite_publishes_nothing(client, network, method):
    with pytest.raises(gradwire.Error, match=r"'b2'.*finite|finite.*'b2'"):
        getattr(client, method)(network, {"b2": [0, np.nan, 0]})
    assert versions(client, network) == [1]


@each_update
def test_an_update_needs_the_expected_version_to_be_the_latest(client, network, update):
    assert update(client, network, 0, expected_version=1).version == 2
    with fails("ABORTED", network, "1", "2"):
        update(client, network, 1, expected_version=1)
    assert versions(client, network) == [1, 2]


@each_update
def test_a_retry_applies_once(client, network, update):
    guard = {"request_id": "first", "expected_version": 1}
    first = update(client, network, 0, **guard)
    assert not first.repeated
    assert update(client, network, 0, request_id="second").version == 3
    assert update(client, network, 0, **guard) == replace(first, repeated=True)
    with fails("ALREADY_EXISTS", network, "first"):
        update(client, network, 1, **guard)
    assert versions(client, network) == [1, 2, 3]


def test_retries_at_the_same_time_apply_once(client, network):
    with ThreadPoolExecutor(4) as pool:
        options = {"request_id": "once", "epochs": 200, **mlp.STEP}
        results = list(pool.map(lambda _: client.train(network, mlp.data(), **options), range(4)))
    assert sorted((r.version, r.repeated) for r in results) == [(2, False), *[(2, True)] * 3]


def test_an_id_belongs_to_one_graph_and_is_not_spent_by_a_failure(client, put, network):
    client.train(put(mlp.network()), mlp.data(), request_id="id", **mlp.STEP)
    with fails("FAILED_PRECONDITION"):
        client.train(
            network, mlp.data() | {"x": np.full((20, 5), np.nan)}, request_id="id", **mlp.STEP
        )
    assert not client.train(network, mlp.data(), request_id="id", **mlp.STEP).repeated
