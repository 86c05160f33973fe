"""BatchNormalization and Dropout act one way in training, and another in serving."""

import numpy as np
import pytest
from support import assert_close, assert_same, model, normal

import gradwire

X = 2 * normal(12, 3) + 1
INITIAL = {
    "scale": np.array([2, 1, 0.5]),
    "shift": np.array([0, 1, -1.0]),
    "mean": np.array([0.5, 0, -0.5]),
    "variance": np.array([1, 2, 3.0]),
}
NORMALISING = {
    "data": {"x": X, "target": np.sin(X)},
    "loss": gradwire.MeanSquaredError("y", "target"),
    "batch_size": 4,
    "shuffle": False,
}
ONES = {"x": np.ones((1, 400))}


@pytest.fixture
def normalising(put):
    text = """(double[N, 3] x) => (double[N, 3] y) {
        y, new_mean, new_variance = BatchNormalization
            <training_mode = 1, epsilon = 0.25, momentum = 0.75> (x, scale, shift, mean, variance)
    }"""
    return put(model(text, **INITIAL))


def normalised(weights):
    deviation = np.sqrt(weights["variance"] + 0.25)
    return (X - weights["mean"]) / deviation * weights["scale"] + weights["shift"]


def test_describe_counts_them_and_no_statistic_is_trainable(client, normalising, put):
    described = client.describe(normalising)
    assert (described.batch_normalizations, described.dropouts) == (1, 0)
    assert {name for name, spec in described.weights.items() if spec.trainable} == {
        "scale",
        "shift",
    }
    assert client.describe(put(dropping())).dropouts == 1


def test_evaluate_uses_the_batchs_statistics_only_if_asked(client, normalising):
    of_batch = INITIAL | {"mean": X.mean(0), "variance": X.var(0)}
    assert_close(client.evaluate(normalising, {"x": X}, training=True)["y"], normalised(of_batch))
    assert_close(client.evaluate(normalising, {"x": X})["y"], normalised(INITIAL))
    assert_same(client.weights(normalising), INITIAL)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_each_batch_moves_the_running_statistics(client, normalising, accumulate):
    client.train(normalising, accumulate=accumulate, **NORMALISING)
    mean, variance = INITIAL["mean"], INITIAL["variance"]
    for batch in np.split(X, 3):
        mean = 0.75 * mean + 0.25 * batch.mean(0)
        variance = 0.75 * variance + 0.25 * batch.var(0, ddof=1)
    weights = client.weights(normalising)
    assert_close(weights["mean"], mean)
    assert_close(weights["variance"], variance)
    assert_close(client.evaluate(normalising, {"x": X})["y"], normalised(weights))


def test_validation_uses_the_running_statistics(client, normalising):
    result = client.train(normalising, validation=NORMALISING["data"], **NORMALISING)
    expected = np.mean((normalised(client.weights(normalising)) - np.sin(X)) ** 2)
    assert result.history.validation_losses == pytest.approx([expected], rel=1e-12)


def test_inference_mode_trains_with_the_statistics_as_they_are(client, normalising):
    result = client.train(normalising, inference_mode=True, **NORMALISING | {"batch_size": 12})
    assert result.loss == pytest.approx(np.mean((normalised(INITIAL) - np.sin(X)) ** 2), rel=1e-12)
    moved = {k for k, v in client.weights(normalising).items() if (v != INITIAL[k]).any()}
    assert moved == {"scale", "shift"}


@pytest.mark.parametrize("training", [False, True])
def test_an_export_is_in_training_mode_only_if_asked(client, put, normalising, tmp_path, training):
    for graph, inputs in (normalising, {"x": X}), (put(dropping()), ONES):
        copy = put(client.export(graph, tmp_path / "m.onnx", training=training).path)
        expected = client.evaluate(graph, inputs, training=training)
        assert_same(client.evaluate(copy, inputs, training=True), expected)


def dropping():
    """The gradient of `total` for w is 2 where the mask keeps an element, and else 0."""
    text = """(double[N, 400] x) => (double[N, 400] y) {
        ratio = Constant <value = double {0.5}> ()
        on = Constant <value = bool {1}> ()
        scaled = Mul(x, w)
        y = Dropout(scaled, ratio, on)
        total = ReduceSum <keepdims = 0> (y)
    }"""
    return model(text, w=np.ones(400))


@pytest.fixture
def times_kept(client, put):
    """Trains a new graph, a call for each count of epochs, and counts how often each was kept."""

    def train(*epochs, **options):
        graph = put(dropping())
        for count in epochs:
            step = {"loss": "total", "optimizer": gradwire.SGD(lr=0.5), "epochs": count}
            client.train(graph, ONES, **step | options)
        return 1 - client.weights(graph)["w"]

    return train


def test_evaluate_drops_only_if_asked(client, put):
    graph = put(dropping())
    assert (client.evaluate(graph, ONES)["y"] == 1).all()
    dropped = client.evaluate(graph, ONES, training=True)["y"]
    assert set(dropped.flat) == {0, 2}
    assert 0.35 < np.mean(dropped == 0) < 0.65


def test_the_backward_pass_reuses_the_mask(client, put):
    gradient = client.gradient(put(dropping()), ONES, of="y", wrt="x", training=True)
    assert not gradient.value.all()
    np.testing.assert_array_equal(gradient["x"], gradient.value)


def test_each_step_draws_a_fresh_mask(times_kept):
    assert set(times_kept(2)) == {0, 1, 2}
    np.testing.assert_array_equal(times_kept(1, 1), times_kept(2))


def test_the_seed_decides_the_masks(times_kept):
    np.testing.assert_array_equal(times_kept(1, seed=1), times_kept(1, seed=1))
    assert 0.35 < np.mean(times_kept(1, seed=1) != times_kept(1, seed=2)) < 0.65


def test_inference_mode_drops_nothing(times_kept):
    assert set(times_kept(2, inference_mode=True)) == {1}


def test_running_statistics_behind_a_cast_are_updated(client, put):
    graph = """(float[N, 1] x) => (float[N, 1] y) {
        wide_mean = Cast <to = 1> (mean)
        wide_variance = Cast <to = 1> (variance)
        y = BatchNormalization <training_mode = 1> (x, scale, bias, wide_mean, wide_variance)
    }"""
    one, half = np.ones(1, "float32"), np.ones(1, "float16")
    name = put(model(graph, scale=one, bias=one, mean=0 * half, variance=half))
    assert not client.describe(name).weights["mean"].trainable
    x = np.array([[4], [6]], "float32")
    client.train(name, {"x": x, "t": x}, loss=gradwire.MeanSquaredError("y", "t"))
    np.testing.assert_allclose(client.weights(name)["mean"], 0.5, rtol=1e-3)
