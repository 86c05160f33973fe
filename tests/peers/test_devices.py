"""A real network on a plugin's device agrees with the CPU."""

import os

import numpy as np
import pytest
import zoo

import gradwire

pytestmark = pytest.mark.filterwarnings("ignore")


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_resnet_on_openvino():
    flags = ["--plugin", "openvino", "--plugin-option", "openvino:target=CPU"]
    rng = np.random.default_rng(1)
    inputs = zoo.RESNET18.draw(rng, zoo.RESNET18.sizes[0])
    with gradwire.LocalServer(os.environ["GRADWIRE_SERVER"], *flags) as server:
        client = server.client
        for name in ("cpu", "openvino"):
            client.put(name, zoo.RESNET18.export("dynamo"))
            client.set_device(name, name)
        places = {(p.operation, p.device) for p in client.describe("openvino").placements}
        assert ("Conv", "openvino") in places
        assert ("Conv", "cpu") not in places

        y = client.evaluate("cpu", inputs)["y"]
        assert relative_error(client.evaluate("openvino", inputs)["y"], y) < 1e-5

        options = {"wrt": "x", "cotangent": rng.standard_normal(y.shape, "float32")}
        ours, theirs = (client.gradient(name, inputs, **options) for name in ("cpu", "openvino"))
        assert relative_error(theirs.value, y) < 1e-5
        # Rounding puts a few units on the other side of a kink.
        assert relative_error(theirs["x"], ours["x"]) < 1e-2
