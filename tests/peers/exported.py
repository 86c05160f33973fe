"""A PyTorch module, exported and served, with checks that the server computes what it does."""

import numpy as np
import torch
from torch.nn import functional

import gradwire

# On a tensor's largest error over its largest element.
TOLERANCES = {"float32": 5e-6, "float64": 1e-13}
# A trained weight is judged by how far it moved, and is itself rounded at every step.
TRAINING_TOLERANCES = {"float32": 2e-4, "float64": 1e-12}

OPTIMIZERS = {
    "adam": (gradwire.Adam, torch.optim.Adam, {"lr": 1e-2}),
    "sgd_momentum": (gradwire.SGD, torch.optim.SGD, {"lr": 0.05, "momentum": 0.9}),
}


def assert_close(name, actual, expected, tolerances=TOLERANCES):
    expected = expected.detach().numpy()
    bound = tolerances[expected.dtype.name] * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=bound, err_msg=name, strict=True)


class Served:
    """The module exported to `path`, as the latest version of the graph "m"."""

    def __init__(self, client, module, path):
        self.client, self.module = client, module
        self.graph = client.put("m", path)
        (self.input,) = self.graph.inputs
        (self.output,) = self.graph.outputs
        self.initial = client.weights("m")

    def parameters(self):
        """Yields the name in the graph, the parameter, and a view of its shape in the graph."""
        names = {}  # A tied parameter has several, of which the graph has one.
        for name, parameter in self.module.named_parameters(remove_duplicate=False):
            if parameter not in names or name in self.initial:
                names[parameter] = name
        for parameter, name in names.items():
            if name in self.initial:
                yield name, parameter, torch.Tensor.detach
            else:  # An exporter renames a weight that it transposes.
                transposed = parameter.detach().numpy().T
                found = [
                    n for n, value in self.initial.items() if np.array_equal(value, transposed)
                ]
                assert len(found) == 1, f"{name} is none of {list(self.initial)}"
                yield found[0], parameter, torch.t

    def check_output_and_input_gradient(self, x):
        x = x.clone().requires_grad_()
        y = self.module(x)
        cotangent = torch.randn_like(y)
        inputs = {self.input: x.detach().numpy()}
        assert_close("output", self.client.evaluate("m", inputs)[self.output], y)
        ours = self.client.gradient("m", inputs, wrt=self.input, cotangent=cotangent.numpy())
        assert_close("value", ours.value, y)
        assert_close("input", ours[self.input], *torch.autograd.grad(y, x, cotangent))

    def check_weight_gradients(self, x):
        names, parameters, views = zip(*self.parameters(), strict=True)
        y = self.module(x)
        cotangent = torch.randn_like(y)
        inputs = {self.input: x.numpy()}
        ours = self.client.gradient("m", inputs, wrt=names, cotangent=cotangent.numpy())
        theirs = torch.autograd.grad(y, parameters, cotangent)
        for name, view, gradient in zip(names, views, theirs, strict=True):
            assert_close(name, ours[name], view(gradient))

    def check_trainable_set(self):
        trainable = {name for name, weight in self.graph.weights.items() if weight.trainable}
        assert trainable == {name for name, _, _ in self.parameters()}

    def check_training(self, batches, optimizer):
        """Trains both sides, a step for each batch of inputs, against random classes."""
        parameters = list(self.parameters())
        ours, theirs, options = OPTIMIZERS[optimizer]
        theirs = theirs(self.module.parameters(), **options)
        labels, losses = [], []
        for x in batches:
            logits = self.module(x)
            labels.append(torch.randint(logits.shape[-1], logits.shape[:-1]))
            loss = functional.cross_entropy(logits.flatten(0, -2), labels[-1].flatten())
            losses.append(loss)
            theirs.zero_grad()
            loss.backward()
            theirs.step()

        result = self.client.train(
            "m",
            {self.input: torch.cat(batches).numpy(), "label": torch.cat(labels).numpy()},
            loss=gradwire.CrossEntropy(self.output, "label"),
            optimizer=ours(**options),
            batch_size=len(batches[0]),
            shuffle=False,
        )
        assert result.steps == len(batches)
        mean_loss = torch.stack(losses).mean()
        assert_close("loss", np.array(result.loss, mean_loss.detach().numpy().dtype), mean_loss)
        trained = self.client.weights("m")
        for name, parameter, view in parameters:
            start = self.initial[name]
            moved = view(parameter) - torch.tensor(start)
            assert_close(name, trained[name] - start, moved, TRAINING_TOLERANCES)
