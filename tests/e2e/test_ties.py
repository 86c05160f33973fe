"""Two weights that train as one."""

import numpy as np
import pytest
from support import assert_close, model, normal

import gradwire

TABLE = normal(6, 4)
DATA = {"token": np.array([0, 3, 3, 5, 1, 0]), "label": np.array([3, 3, 5, 1, 0, 2])}
OPTIONS = {
    "loss": gradwire.CrossEntropy("y", "label"),
    "optimizer": gradwire.AdamW(lr=0.05),
    "epochs": 3,
    "batch_size": 4,
}


def language_model(output_layer, **weights):
    nodes = f"embedded = Gather(table, token) y = {output_layer}"
    return model(f"(int64[N] token) => (double[N, 6] y) {{ {nodes} }}", table=TABLE, **weights)


@pytest.fixture(params=[False, True], ids=["plain", "transposed"])
def split(request, put):
    """A graph whose output layer has a copy of the table, and how that copy is arranged."""
    arrange = np.transpose if request.param else np.asarray
    layer = f"Gemm <transB = {int(not request.param)}> (embedded, head)"
    return put(language_model(layer, head=arrange(TABLE))), arrange


def test_a_tied_pair_trains_as_one_shared_weight_does(client, put, split):
    graph, arrange = split
    ties = client.describe(graph).possible_ties
    assert [set(tie) for tie in ties] == [{"table", "head"}]
    shared = put(language_model("Gemm <transB = 1> (embedded, table)"))
    for _ in range(2):
        client.train(graph, DATA, ties=ties, **OPTIONS)
        client.train(shared, DATA, **OPTIONS)
    weights = client.weights(graph)
    assert_close(weights["table"], client.weights(shared)["table"])
    np.testing.assert_array_equal(weights["head"], arrange(weights["table"]))


def test_an_untied_pair_trains_apart(client, split):
    graph, arrange = split
    client.train(graph, DATA, **OPTIONS)
    weights = client.weights(graph)
    assert not np.allclose(weights["head"], arrange(weights["table"]))


def test_matrices_that_differ_are_not_pointed_out(client, put):
    graph = put(language_model("MatMul(embedded, head)", head=TABLE.T + 1))
    assert client.describe(graph).possible_ties == []
