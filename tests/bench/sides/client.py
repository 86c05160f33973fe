"""Gradwire as a caller gets it: the Python client, gRPC on loopback and the server."""

from collections.abc import Iterator
from functools import partial

import gradwire

from ..timing import Form, Settings, sampler
from ..work import Evaluate, Gradient, Hessian, Row, Train


def forms(row: Row, settings: Settings, *server_flags: str) -> Iterator[Form]:
    """The server takes its thread count from the process's affinity."""
    with gradwire.LocalServer(settings.bin / "gradwire-server", *server_flags) as server:
        client = server.client
        client.put("m", row.onnx(any_batch=True))
        inputs = dict(row.inputs)
        match row.task:
            case Evaluate():
                call = partial(client.evaluate, "m", inputs)
                results = dict(call())
            case Gradient():
                cotangent = inputs.pop("cotangent", None)
                call = partial(client.gradient, "m", inputs, wrt=row.wrt, cotangent=cotangent)
                gradients = call()
                results = {"y": gradients.value, **gradients}
            case Hessian():
                call = partial(client.hessian, "m", inputs, wrt=row.wrt)
                results = {"x,x": call()["x", "x"]}
            case Train():
                loss = gradwire.CrossEntropy("y", "label") if "label" in inputs else "y"
                options = {"batch_size": row.batch, "shuffle": False, "progress": False}
                call = partial(client.train, "m", inputs, loss=loss, **options)
                call()
                results = {k: v for k, v in client.weights("m").items() if k in row.weights}
        yield Form("Python", results, sampler(call), row.steps)
