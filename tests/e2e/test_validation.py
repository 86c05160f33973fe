"""Held-out rows, and stopping early on their loss."""

import mlp
import numpy as np
import pytest
from numpy_training import loss_and_cotangent
from support import assert_same

import gradwire

OPTIONS = {"optimizer": gradwire.Adam(lr=0.02), "batch_size": 8}


def split(loss=mlp.CROSS_ENTROPY, rows=50):
    data = mlp.data(20 + rows, loss)
    return {"data": mlp.rows(data, 0, 20), "validation": mlp.rows(data, 20, None), "loss": loss}


@pytest.mark.parametrize(
    ("loss", "right"),
    [
        (mlp.CROSS_ENTROPY, lambda y, rows: y.argmax(axis=1) == rows["label"]),
        (gradwire.BinaryCrossEntropy("y", "target"), lambda y, rows: (y > 0) == rows["target"]),
        (mlp.SQUARED_ERROR, None),
    ],
    ids=["classes", "binary", "regression"],
)
def test_each_epoch_is_scored_and_the_training_is_unchanged(client, put, network, loss, right):
    data, reports = split(loss), []
    result = client.train(network, epochs=3, progress=reports.append, **data, **OPTIONS)

    plain, held_out, losses, accuracies = put(mlp.network()), data.pop("validation"), [], []
    for _ in range(3):
        client.train(plain, **data, **OPTIONS)
        _, y = mlp.forward(client.weights(plain), held_out["x"])
        losses.append(loss_and_cotangent(loss, y, held_out)[0])
        accuracies += [right(y, held_out).mean()] if right else []
    assert_same(client.weights(network), client.weights(plain))
    history = result.history
    assert history.validation_losses == pytest.approx(losses, rel=1e-12)
    assert history.validation_accuracies == pytest.approx(accuracies, rel=1e-12)
    assert [r.validation_loss for r in reports if r.epoch_end] == history.validation_losses

    described = client.describe(network)
    assert described.history == history
    assert described.versions[-1].validation_loss == history.validation_losses[-1]
    last_accuracy = history.validation_accuracies[-1] if right else None
    assert described.versions[-1].validation_accuracy == last_accuracy


@pytest.mark.parametrize("rows", [50, 30_000], ids=["one message", "split"])
def test_validation_rows_may_come_in_chunks(client, put, rows):
    data = split(rows=rows)
    whole = client.train(put(mlp.network()), **data, **OPTIONS)
    chunks = (mlp.rows(data["validation"], *ends) for ends in [(0, 7), (7, None)])
    chunked = client.train(put(mlp.network()), **data | {"validation": chunks}, **OPTIONS)
    assert chunked.history == whole.history


def test_early_stopping_publishes_the_best_epoch_with_its_optimiser_state(client, put, network):
    data = split()
    result = client.train(network, epochs=500, early_stopping=3, **data, **OPTIONS)
    losses, best = result.history.validation_losses, result.best_epoch
    assert 0 < best == np.argmin(losses) == len(losses) - 4
    assert (result.loss, result.steps) == (result.history.losses[best], 3 * (best + 1))

    shorter = put(mlp.network())
    assert client.train(shorter, epochs=best + 1, **data, **OPTIONS).best_epoch is None
    for graph in network, shorter:
        client.train(graph, **data, **OPTIONS)
    assert_same(client.weights(network), client.weights(shorter))


def test_a_gain_below_min_delta_does_not_count(client, network):
    stopping = gradwire.EarlyStopping(patience=2, min_delta=10)
    result = client.train(network, epochs=500, early_stopping=stopping, **split(), **OPTIONS)
    assert (result.best_epoch, len(result.history.losses)) == (0, 3)
