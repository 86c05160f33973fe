import mlp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import fails, normal


def samples(server):
    return [
        s for family in text_string_to_metric_families(server.metrics()) for s in family.samples
    ]


def values(server, name, **labels):
    return [
        s.value for s in samples(server) if s.name == name and labels.items() <= s.labels.items()
    ]


def test_requests_by_method_graph_and_code(server, client, put):
    graph = put(mlp.network())
    for _ in range(3):
        client.evaluate(graph, {"x": normal(2, 5)})
    with fails("INVALID_ARGUMENT"):
        client.evaluate(graph, {"x": normal(2, 4)})
    client.gradient(graph, {"x": normal(2, 5)}, of="mean_square", wrt="x")

    counts = {
        (s.labels["method"], s.labels["code"]): s.value
        for s in samples(server)
        if s.name == "gradwire_requests_total" and s.labels["graph"] == graph
    }
    assert counts == {
        ("PutGraph", "OK"): 1,
        ("Evaluate", "OK"): 3,
        ("Evaluate", "INVALID_ARGUMENT"): 1,
        ("Gradient", "OK"): 1,
    }
    latency, labels = "gradwire_request_duration_seconds", {"graph": graph, "method": "Evaluate"}
    buckets = values(server, f"{latency}_bucket", **labels)
    assert buckets == sorted(buckets)
    assert values(server, f"{latency}_count", **labels) == [buckets[-1]] == [4]
    assert values(server, f"{latency}_sum", **labels)[0] > 0


def test_training_loss_and_steps(server, client, put):
    graph = put(mlp.network())
    for data in mlp.data(20), [mlp.data(20)]:
        result = client.train(graph, data, loss=mlp.CROSS_ENTROPY, epochs=2, batch_size=8)
    assert values(server, "gradwire_training_steps_total", graph=graph) == [12]
    loss = pytest.approx(result.loss, rel=1e-14)  # The text holds 16 digits.
    assert values(server, "gradwire_training_loss", graph=graph) == [loss]
    assert all(sample.name.startswith("gradwire_") for sample in samples(server))


def test_only_graphs_that_exist_are_labels(server, client, put):
    graph = put(mlp.network())
    client.delete(graph)
    for name, code in (graph, "NOT_FOUND"), ('absent"}\n', "INVALID_ARGUMENT"):
        with fails(code):
            client.evaluate(name, {})
    assert {sample.labels.get("graph", "") for sample in samples(server)} == {""}
