"""Labels, rollback and deleting versions."""

import mlp
import pytest
from support import assert_same, fails, normal, versions

import gradwire

X = {"x": normal(3, 5)}


def step(client, graph):
    return client.train(graph, mlp.data(), loss=mlp.CROSS_ENTROPY, batch_size=8)


@pytest.fixture
def graph(client, network):
    """It has versions 1 to 3."""
    for _ in range(2):
        step(client, network)
    return network


def labels(client, graph):
    return {label: version.number for version in client.versions(graph) for label in version.labels}


def test_an_update_is_tried_before_it_is_promoted(client, graph):
    assert client.label(graph, "prod").number == 3
    assert step(client, graph).version == 4
    assert step(client, graph).parent_version == 4
    served = [client.evaluate(graph, X, version=v).version for v in (None, "prod", "latest")]
    assert served == [3, 3, 5]

    client.label(graph, "candidate", 4)
    assert client.label(graph, "prod", "candidate").labels == ["candidate", "prod"]
    assert client.evaluate(graph, X).version == 4
    client.unlabel(graph, "prod")
    assert client.evaluate(graph, X).version == 5
    assert labels(client, graph) == {"candidate": 4}


def test_every_call_that_reads_takes_a_label(client, graph, tmp_path):
    client.label(graph, "old", 2)
    path, shapes, tangents = tmp_path / "m.onnx", {"x": [3, 5]}, {"tangents": X}
    with client.stream() as stream:
        calls = [
            (client.evaluate, [X], {}),
            (stream.evaluate, [X], {}),
            (client.jvp, [X], tangents),
            (client.hvp, [X], tangents),
            *((call, [X], {"wrt": "b2"}) for call in (client.gradient, client.hessian)),
            *((call, [X], {"wrt": "b2"}) for call in (client.jacobian, client.derivative)),
            (client.shapes, [shapes], {}),
            (client.weights, [], {}),
            (client.describe, [], {}),
            (client.export, [path], {}),
            (client.export_derivative, [path, shapes], {"wrt": "x"}),
        ]
        for call, arguments, options in calls:
            assert call(graph, *arguments, version="old", **options).version == 2
            with fails("NOT_FOUND", graph, "'absent'"):
                call(graph, *arguments, version="absent", **options)


def test_faulty_labels(client, graph):
    for label in "latest", "", "no spaces":
        with fails("INVALID_ARGUMENT", "label"):
            client.label(graph, label)
    with fails("NOT_FOUND", graph, "9"):
        client.label(graph, "prod", 9)
    with fails("NOT_FOUND", graph, "'prod'"):
        client.unlabel(graph, "prod")


def test_rollback_restores_the_weights_and_the_optimiser_state(client, graph):
    copy = client.rollback(graph)
    assert (copy.number, copy.origin, copy.parent_version, copy.steps) == (4, "rollback", 2, 3)
    assert_same(client.weights(graph), client.weights(graph, version=2))
    step(client, graph)
    assert_same(client.weights(graph), client.weights(graph, version=3))


def test_each_rollback_goes_further_back(client, graph):
    assert [client.rollback(graph).parent_version for _ in range(2)] == [2, 1]
    with fails("FAILED_PRECONDITION", graph, "go back"):
        client.rollback(graph)


def test_rollback_takes_prod_along_only_if_that_was_later(client, graph):
    client.label(graph, "good", 2)
    client.label(graph, "prod", 3)
    assert client.rollback(graph, "good").labels == ["prod"]
    client.label(graph, "prod", 1)
    assert client.rollback(graph, 2).labels == []
    assert labels(client, graph) == {"prod": 1, "good": 2}


def test_rollback_ends_a_train_under_way(client, graph):
    copies = []

    def roll_back_once(report):
        copies[:] = copies or [client.rollback(graph)]

    with fails("ABORTED", graph):
        client.train(graph, mlp.data(10_000), progress=roll_back_once, **mlp.ENDLESS)
    assert versions(client, graph) == [1, 2, 3, 4]


def test_only_a_version_that_is_neither_latest_nor_labelled_can_be_deleted(client, graph):
    client.label(graph, "first", 1)
    for version in 1, "first", 3:
        with fails("FAILED_PRECONDITION", graph):
            client.delete(graph, version)
    with pytest.raises(gradwire.Error):
        client.delete(graph, 0)
    client.delete(graph, 2)
    assert versions(client, graph) == [1, 3]
    assert [version.origin for version in client.versions(graph)] == ["upload", "train"]
