"""The calls of a Gradwire server."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gradwire import _export, _models, _progress, _results, _train_data, _wire
from gradwire import _proto as pb
from gradwire._calls import Calls, Mode, Names, gradient_request, to_names
from gradwire._connection import PIECE_BYTES, Connection
from gradwire._error import invalid_argument
from gradwire._export import Exported
from gradwire._results import Graph, ServerInfo, Shapes, Tensors, TrainResult, Version
from gradwire._stream import Stream
from gradwire._tensors import Argument, Inputs, arguments, decode, encode
from gradwire._train_options import Loss, Optimizer, Schedule

_KINDS = {
    "gradient": "VJP",
    "per_example": "PER_EXAMPLE",
    "jacobian": "JACOBIAN",
    "jvp": "JVP",
    "hessian": "HESSIAN",
    "hvp": "HVP",
    "derivative": "MIXED",
}


def _placeholders(shapes: Mapping[str, Sequence[int]]) -> list[pb.Tensor]:
    return [pb.Tensor(name=name, shape=shape) for name, shape in shapes.items()]


class Client(Calls):
    """A connection to a server, made by the first call. Threads may share it.

    An array must have the dtype that the graph declares; lists and scalars are converted to it.
    A `version` of None is the latest, and a `timeout` is in seconds. A failed call raises `Error`.
    `options` are gRPC channel arguments.
    """

    def __init__(self, address: str, *, options: Mapping[str, int | str] | None = None) -> None:
        self._connection = Connection(address, options or {})

    def close(self) -> None:
        """Cancels the calls in progress and disconnects."""
        self._connection.close()

    def _call(self, method: str, request: _wire.Parts, timeout: float | None) -> bytes:
        return self._connection.call(method, request, timeout)

    def stream(self) -> Stream:
        """For a tight loop: `evaluate` and the derivatives, over streams that stay open."""
        return Stream(self._connection)

    def shapes(
        self,
        graph: str,
        shapes: Mapping[str, Sequence[int]],
        *,
        values: Inputs | None = None,
        outputs: Names | None = None,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Shapes:
        """Checks an `evaluate` on inputs of these `shapes`, and gives the types of its outputs.

        `values` are further inputs in full: sparse ones, and those whose elements decide a shape.
        """
        request = pb.InferShapesRequest(
            graph=graph,
            version=version,
            inputs=_placeholders(shapes),
            outputs=to_names(outputs),
        )
        parts = encode(request, inputs=arguments(values or {}))
        reply = self._connection.call("InferShapes", parts, timeout)
        return _results.to_shapes(pb.InferShapesResponse.FromString(reply))

    def train(
        self,
        graph: str,
        data: Mapping[str, Any] | Iterable[Inputs],
        *,
        loss: Loss,
        optimizer: Optimizer | None = None,
        schedule: Schedule | None = None,
        epochs: int = 1,
        batch_size: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        trainable: Names | None = None,
        train_each_chunk: bool = False,
        progress: bool | _progress.Watcher | None = None,
        timeout: float | None = None,
    ) -> TrainResult:
        """Trains the latest version into a new one. An exception or Ctrl-C cancels the call.

        Args:
            data: The graph's inputs and the loss's target, with a row for each example; or an
                iterable of such chunks, which is read on another thread.
            loss: A loss, or the name of a tensor of one element that the graph computes.
            optimizer: By default `Adam()`.
            schedule: By default the learning rate is constant.
            batch_size: By default all the rows are one batch.
            trainable: The weights to update; by default those that `describe` marks trainable.
            train_each_chunk: Runs all epochs on each chunk in turn, so that there may be any
                number. By default the server gathers the chunks into one data set.
            progress: True shows a bar and False none; by default a terminal gets one after a
                second. A function is called with each `Progress` instead.
        """
        weights = to_names(trainable)
        if weights == []:
            raise invalid_argument("trainable names no weight; pass None for the default ones")
        if not 0 <= seed < 2**64:
            raise invalid_argument(f"seed must be from 0 to 2**64 - 1, not {seed}")
        config = pb.TrainConfig(
            loss=pb.Loss(tensor=loss) if isinstance(loss, str) else loss.to_proto(),
            optimizer=optimizer.to_proto() if optimizer else None,
            schedule=schedule.to_proto() if schedule else None,
            trainable=weights,
            epochs=epochs,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
        )
        chunks = [arguments(data)] if isinstance(data, Mapping) else map(arguments, data)
        small = chunks[0] if isinstance(chunks, list) and _train_data.is_small(chunks[0]) else None
        if (
            progress is None
            and small
            and epochs == 1
            and _train_data.is_one_batch(small, batch_size)
        ):
            progress = False  # One step has no progress to show.
        with _progress.watch(progress, graph) as watcher:
            # A stream takes several times as long to set up as a small step does.
            if small is not None and watcher is None:
                parts = encode(pb.TrainRequest(graph=graph, config=config), data=small)
                reply = pb.TrainResponse.FromString(self._connection.call("Train", parts, timeout))
            else:
                setup = {"graph": graph, "config": config, "train_each_chunk": train_each_chunk}
                reply = self._stream_train(
                    pb.StreamTrainRequest(setup=setup), chunks, watcher, timeout
                )
        return _results.to_train_result(reply)

    def _stream_train(
        self,
        first: pb.StreamTrainRequest,
        chunks: Iterable[list[Argument]],
        watcher: _progress.Watcher | None,
        timeout: float | None,
    ) -> pb.TrainResponse:
        setup = first.setup
        describe = functools.cache(lambda: self.describe(setup.graph, timeout=timeout))

        def requests() -> Iterator[_wire.Parts]:
            yield encode(first)
            for chunk in chunks:
                # Where each chunk is trained on apart, splitting one would change the result.
                pieces = (
                    [chunk] if setup.train_each_chunk else _train_data.split_rows(chunk, describe)
                )
                for piece in pieces:
                    content = encode(pb.StreamTrainRequest().chunk, data=piece)
                    yield _wire.field(pb.StreamTrainRequest.CHUNK_FIELD_NUMBER, content)

        with self._connection.stream("StreamTrain", requests(), timeout) as replies:
            for reply in map(pb.StreamTrainResponse.FromString, replies):
                if watcher is not None and reply.HasField("progress"):
                    watcher(_results.to_progress(reply.progress))
        return reply.result

    def put(self, graph: str, model: _models.Model, *, timeout: float | None = None) -> Graph:
        """Uploads a model as the next version of `graph`, and describes it.

        `model` is an `onnx.ModelProto`, or a path or bytes in ONNX's binary or text form, or the
        text itself. A path brings along the model's external data files.
        """
        upload = _models.to_upload(model)
        fields = pb.PutGraphRequest

        def requests() -> Iterator[_wire.Parts]:
            content = memoryview(upload.content)
            for start in range(0, max(len(content), 1), PIECE_BYTES):
                piece = _wire.field(
                    fields.ONNX_FIELD_NUMBER, [content[start : start + PIECE_BYTES]]
                )
                yield encode(pb.PutGraphRequest(graph=graph if start == 0 else None)) + piece
            for location, path in upload.external_data.items():
                header = pb.PutGraphRequest(external_data={"location": location}).external_data
                with path.open("rb") as file:
                    while data := file.read(PIECE_BYTES):
                        piece = encode(header) + _wire.field(header.DATA_FIELD_NUMBER, [data])
                        yield _wire.field(fields.EXTERNAL_DATA_FIELD_NUMBER, piece)

        with self._connection.stream("PutGraph", requests(), timeout) as replies:
            (reply,) = replies
        return _results.to_graph(pb.Graph.FromString(reply))

    def export(
        self,
        graph: str,
        path: str | os.PathLike[str],
        *,
        version: int | None = None,
        external_data: bool = False,
        timeout: float | None = None,
    ) -> Exported:
        """Saves one version as a standard ONNX model.

        Its weights go in `path` + ".data" if it would reach 2 GiB, or with `external_data`.
        """
        request = pb.ExportGraphRequest(graph=graph, version=version, external_data=external_data)
        return self._export(request, Path(path), timeout)

    def export_derivative(
        self,
        graph: str,
        path: str | os.PathLike[str],
        shapes: Mapping[str, Sequence[int]],
        *,
        kind: str = "gradient",
        of: str | None = None,
        wrt: Names | None = None,
        tangents: Mapping[str, Sequence[int]] | None = None,
        cotangent: Sequence[int] | None = None,
        mode: Mode = "auto",
        version: int | None = None,
        external_data: bool = False,
        timeout: float | None = None,
    ) -> Exported:
        """Saves a plain ONNX model that computes a derivative, for inputs of these `shapes`.

        `kind` is "per_example" or the name of the call: "gradient", "jacobian", "jvp", "hessian",
        "hvp" or "derivative". The arguments are that call's, with shapes in place of arrays.
        The model takes a tangent as "x_tangent" and a cotangent as "y_cotangent". It gives the
        value, and then each derivative as "x_grad", or a JVP's as "y_tangent".
        """
        if kind not in _KINDS:
            raise invalid_argument(f"kind must be one of {', '.join(_KINDS)}, not {kind!r}")
        call = gradient_request(_KINDS[kind], "", None, of, wrt, mode)
        call.inputs.extend(_placeholders(shapes))
        call.tangents.extend(_placeholders(tangents or {}))
        if cotangent is not None:
            call.cotangent.CopyFrom(pb.Tensor(name="cotangent", shape=cotangent))
        request = pb.ExportGraphRequest(
            graph=graph, version=version, derivative=call, external_data=external_data
        )
        return self._export(request, Path(path), timeout)

    def _export(
        self, request: pb.ExportGraphRequest, path: Path, timeout: float | None
    ) -> Exported:
        request.data_location = _export.data_path(path).name
        with self._connection.stream("ExportGraph", [encode(request)], timeout) as replies:
            return _export.save(replies, path)

    def weights(
        self,
        graph: str,
        names: Names | None = None,
        *,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Tensors:
        """Reads all the weights, or those named."""
        wanted = to_names(names)
        result = Tensors()
        if wanted == []:  # To the server, no names mean all.
            result.version = self.describe(graph, version=version, timeout=timeout).version
            return result
        request = pb.ReadWeightsRequest(graph=graph, version=version, names=wanted, encoding="RAW")
        with self._connection.stream("ReadWeights", [encode(request)], timeout) as replies:
            for serialised in replies:
                reply, tensors = decode(pb.ReadWeightsResponse, serialised)
                result.version = reply.version
                for name, shape, elements in tensors["piece"]:
                    if reply.offset == 0:
                        result[name] = np.empty(shape, elements.dtype)
                    result[name].ravel()[reply.offset : reply.offset + elements.size] = elements
        return result

    def describe(
        self, graph: str, *, version: int | None = None, timeout: float | None = None
    ) -> Graph:
        """Gives the inputs, outputs and weights of one version, and lists the other versions."""
        request = encode(pb.DescribeGraphRequest(graph=graph, version=version))
        reply = self._connection.call("DescribeGraph", request, timeout)
        return _results.to_graph(pb.Graph.FromString(reply))

    def list(self, *, timeout: float | None = None) -> dict[str, Version]:
        """Gives the latest version of each graph, by name."""
        reply = self._connection.call("ListGraphs", encode(pb.ListGraphsRequest()), timeout)
        entries = pb.ListGraphsResponse.FromString(reply).graphs
        return {entry.name: _results.to_version(entry.latest) for entry in entries}

    def delete(self, graph: str, *, timeout: float | None = None) -> None:
        """Removes a graph with all its versions."""
        self._connection.call("DeleteGraph", encode(pb.DeleteGraphRequest(graph=graph)), timeout)

    def info(self, *, timeout: float | None = None) -> ServerInfo:
        """Gives the server's build, devices and limits."""
        reply = self._connection.call("GetServerInfo", encode(pb.GetServerInfoRequest()), timeout)
        return _results.to_server_info(pb.ServerInfo.FromString(reply))
