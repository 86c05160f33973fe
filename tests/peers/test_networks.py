"""Real networks, exported with open axes and otherwise as they come, agree with PyTorch."""

import numpy as np
import onnx
import pytest
import torch
import zoo
from zoo.parameters import as_exported, find_sources

pytestmark = pytest.mark.filterwarnings("ignore")

# On the norm of a tensor's error over the tensor's own.
TOLERANCE = 1e-4
# Rounding puts a few units on the other side of a kink, where the slope is wholly different.
KINKED_TOLERANCE = 1e-2
KINKS = {"Relu", "PRelu", "MaxPool", "GridSample"}


def assert_close(name, actual, expected, tolerance, floor=0):
    expected = expected.detach().numpy()
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    error, size = np.linalg.norm(actual - expected), np.linalg.norm(expected)
    assert error <= tolerance * size + floor, f"{name} is off by {error / size:.1e}"


class Served:
    """An export as the graph "m", beside its module."""

    def __init__(self, client, network, exporter):
        path = network.export(exporter)
        self.client, self.network = client, network
        self.module = as_exported(network.build(), exporter)
        self.graph = client.put("m", path)
        self.nodes = onnx.load(path, load_external_data=False).graph.node
        self.sources = find_sources(self.module, client.weights("m"))
        kinked = any(node.op_type in KINKS for node in self.nodes)
        self.gradient_tolerance = KINKED_TOLERANCE if kinked else TOLERANCE

    def draw(self, sizes):
        return self.network.draw(np.random.default_rng(1), sizes)

    def forward(self, inputs):
        """`y`, and by their names in the graph the float inputs and the embeddings of tokens."""
        tensors = {name: torch.from_numpy(value) for name, value in inputs.items()}
        variables = {n: t.requires_grad_() for n, t in tensors.items() if t.is_floating_point()}
        vocabularies = {given.vocabulary for given in self.network.inputs.values()}
        embeddings = []

        def record(layer, _, output):
            if isinstance(layer, torch.nn.Embedding) and layer.num_embeddings in vocabularies:
                embeddings.append(output)

        with torch.nn.modules.module.register_module_forward_hook(record):
            y = self.module(*tensors.values())
        tables = {
            name
            for name, weight in self.graph.weights.items()
            if vocabularies & {*weight.shape[:1]}
        }
        lookups = [
            n.output[0] for n in self.nodes if n.op_type == "Gather" and n.input[0] in tables
        ]
        return y, variables | dict(zip(lookups, embeddings, strict=True))

    def gradient(self, inputs, wrt, cotangent):
        return self.client.gradient("m", inputs, wrt=list(wrt), cotangent=cotangent.numpy())

    def parameter_gradients(self, weight_gradients):
        """Undoes the exporter's arrangements, and sums the copies of a tied parameter."""
        parameters = dict(self.module.named_parameters())
        arranged = [source.of(parameters) for source in self.sources.values()]
        cotangents = [
            torch.tensor(weight_gradients[name]).reshape(weight.shape)
            for name, weight in zip(self.sources, arranged, strict=True)
        ]
        return torch.autograd.grad(arranged, parameters, cotangents, allow_unused=True)


CASES = [(network, exporter) for network in zoo.NETWORKS for exporter in zoo.EXPORTERS]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def served(client, request):
    yield Served(client, *request.param)
    client.delete("m")


def test_outputs_and_input_gradients_at_each_size(served):
    for sizes in served.network.sizes:
        inputs = served.draw(sizes)
        y, variables = served.forward(inputs)
        assert_close("y", served.client.evaluate("m", inputs)["y"], y, TOLERANCE)

        cotangent = torch.randn_like(y)
        ours = served.gradient(inputs, variables, cotangent)
        assert_close("y", ours.value, y, TOLERANCE)
        for name, expected in torch.autograd.grad(y, variables, cotangent).items():
            assert_close(name, ours[name], expected, served.gradient_tolerance)


def test_weight_gradients(served):
    inputs = served.draw(served.network.sizes[0])
    y, _ = served.forward(inputs)
    cotangent = torch.randn_like(y)
    ours = served.parameter_gradients(served.gradient(inputs, served.sources, cotangent))
    parameters = dict(served.module.named_parameters())
    theirs = torch.autograd.grad(y, parameters, cotangent, allow_unused=True)
    theirs = {name: gradient for name, gradient in theirs.items() if gradient is not None}
    assert not [name for name in theirs if ours[name] is None], "not among the graph's weights"
    # Some gradients are 0 but for rounding, such as that of a bias before a normalisation.
    floor = 1e-6 * max(gradient.norm().item() for gradient in theirs.values())
    for name, expected in theirs.items():
        assert_close(name, ours[name].numpy(), expected, served.gradient_tolerance, floor)


def test_the_parameters_and_nothing_else_train_by_default(served):
    trainable = {name for name, weight in served.graph.weights.items() if weight.trainable}
    assert trainable == set(served.sources)
