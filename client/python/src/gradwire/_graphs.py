"""The calls that upload, read and manage graphs and their versions."""

import builtins
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from google.protobuf.message import Message

from gradwire import _export, _models, _results, _wire
from gradwire import _proto as pb
from gradwire._connection import PIECE_BYTES, Connection, only
from gradwire._error import invalid_argument
from gradwire._export import Exported
from gradwire._replies import layout_of
from gradwire._requests import (
    Mode,
    Names,
    VersionRef,
    evaluate_request,
    gradient_request,
    select,
    to_names,
)
from gradwire._results import Graph, Profile, ServerInfo, Shapes, Tensors, Version
from gradwire._tensors import Inputs, arguments, encode, encode_field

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


class GraphCalls:
    _connection: Connection

    async def put(
        self,
        graph: str,
        model: _models.Model,
        *,
        expose: Names | None = None,
        timeout: float | None = None,
    ) -> Graph:
        """Uploads a model as the next version of `graph`, and describes it.

        `model` is an `onnx.ModelProto`, or a path or bytes in ONNX's binary or text form, or the
        text itself. A path brings along the model's external data files. `expose` names the weights
        and inner tensors that a user's token may name too.
        """
        upload = await self._connection.offload(_models.to_upload, model)
        fields = pb.PutGraphRequest
        first = encode(pb.PutGraphRequest(graph=graph, exposed=to_names(expose)))

        async def requests() -> AsyncIterator[_wire.Parts]:
            content = memoryview(upload.content)
            for start in range(0, max(len(content), 1), PIECE_BYTES):
                piece = _wire.field(
                    fields.ONNX_FIELD_NUMBER, [content[start : start + PIECE_BYTES]]
                )
                yield first + piece if start == 0 else piece
            for location, path in upload.external_data.items():
                header = pb.PutGraphRequest(external_data={"location": location}).external_data
                with path.open("rb") as file:
                    while data := await self._connection.offload(file.read, PIECE_BYTES):
                        piece = encode(header) + _wire.field(header.DATA_FIELD_NUMBER, [data])
                        yield _wire.field(fields.EXTERNAL_DATA_FIELD_NUMBER, piece)

        async with self._connection.stream("PutGraph", requests(), timeout) as replies:
            (reply,) = [reply async for reply in replies]
        return _results.to_graph(pb.Graph.FromString(reply))

    async def describe(
        self, graph: str, *, version: VersionRef = None, timeout: float | None = None
    ) -> Graph:
        """Gives the inputs, outputs and weights of one version, and lists the other versions."""
        request = pb.DescribeGraphRequest(graph=graph, **select(version))
        reply = await self._ask("DescribeGraph", request, timeout)
        return _results.to_graph(pb.Graph.FromString(reply))

    async def shapes(
        self,
        graph: str,
        shapes: Mapping[str, Sequence[int]],
        *,
        values: Inputs | None = None,
        outputs: Names | None = None,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Shapes:
        """Checks an `evaluate` on inputs of these `shapes`, and gives the types of its outputs.

        `values` are further inputs in full: sparse ones, and those whose elements decide a shape.
        """
        request = pb.InferShapesRequest(
            graph=graph, **select(version), inputs=_placeholders(shapes), outputs=to_names(outputs)
        )
        parts = encode(request, inputs=arguments(values or {}))
        reply = await self._connection.call("InferShapes", parts, timeout)
        return _results.to_shapes(pb.InferShapesResponse.FromString(reply))

    async def profile(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names | None = None,
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Profile:
        """Says where the time and memory of an `evaluate` go or, with `wrt`, of a `gradient`."""
        if wrt is None:
            kind = pb.ProfileRequest.EVALUATE_FIELD_NUMBER
            number = pb.EvaluateRequest.INPUTS_FIELD_NUMBER
            call = evaluate_request(graph, version, training, to_names(of))
        else:
            kind = pb.ProfileRequest.GRADIENT_FIELD_NUMBER
            number = pb.GradientRequest.INPUTS_FIELD_NUMBER
            call = gradient_request("VJP", graph, version, training, of, to_names(wrt))
        parts = _wire.field(kind, [call, *encode_field(number, arguments(inputs))])
        reply = await self._connection.call("Profile", parts, timeout)
        return _results.to_profile(pb.ProfileResponse.FromString(reply))

    async def weights(
        self,
        graph: str,
        names: Names | None = None,
        *,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Tensors:
        """Reads all the weights, or those named."""
        wanted = to_names(names)
        result = Tensors()
        if wanted == ():  # To the server, no names mean all.
            result.version = (await self.describe(graph, version=version, timeout=timeout)).version
            return result
        request = pb.ReadWeightsRequest(
            graph=graph, **select(version), names=wanted, encoding="RAW"
        )
        requests = only(encode(request))
        async with self._connection.stream("ReadWeights", requests, timeout) as replies:
            async for reply in replies:
                layout = layout_of(pb.ReadWeightsResponse, reply)
                result.version, offset = layout.message.version, layout.message.offset
                for piece in layout.tensors["piece"]:
                    if offset == 0:
                        result[piece.name] = np.empty(piece.shape, piece.dtype)
                    elements = piece.view(reply)
                    result[piece.name].ravel()[offset : offset + elements.size] = elements
        return result

    async def export(
        self,
        graph: str,
        path: str | os.PathLike[str],
        *,
        training: bool = False,
        version: VersionRef = None,
        external_data: bool = False,
        timeout: float | None = None,
    ) -> Exported:
        """Saves one version as a standard ONNX model, which computes what `evaluate` does.

        With `training`, BatchNormalization and Dropout stay in training mode, for further training.
        Its weights go in `path` + ".data" if it would reach 2 GiB, or with `external_data`.
        """
        request = pb.ExportGraphRequest(
            graph=graph, **select(version), training=training, external_data=external_data
        )
        return await self._export(request, Path(path), timeout)

    async def export_derivative(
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
        training: bool = False,
        version: VersionRef = None,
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
        call = pb.GradientRequest.FromString(
            gradient_request(_KINDS[kind], "", None, training, of, to_names(wrt), mode)
        )
        call.inputs.extend(_placeholders(shapes))
        call.tangents.extend(_placeholders(tangents or {}))
        if cotangent is not None:
            call.cotangent.CopyFrom(pb.Tensor(name="cotangent", shape=cotangent))
        request = pb.ExportGraphRequest(
            graph=graph, **select(version), derivative=call, external_data=external_data
        )
        return await self._export(request, Path(path), timeout)

    async def versions(self, graph: str, *, timeout: float | None = None) -> builtins.list[Version]:
        """Gives the versions that the server keeps, oldest first."""
        reply = await self._ask("ListVersions", pb.ListVersionsRequest(graph=graph), timeout)
        return [*map(_results.to_version, pb.ListVersionsResponse.FromString(reply).versions)]

    async def label(
        self, graph: str, label: str, version: int | str = 0, *, timeout: float | None = None
    ) -> Version:
        """Points `label` at a version, by default the latest. "prod" decides what is served."""
        number = await self._number(graph, version, timeout)
        request = pb.SetLabelRequest(graph=graph, label=label, version=number)
        reply = await self._ask("SetLabel", request, timeout)
        return _results.to_version(pb.Version.FromString(reply))

    async def unlabel(self, graph: str, label: str, *, timeout: float | None = None) -> None:
        """Removes a label."""
        await self._ask("DeleteLabel", pb.DeleteLabelRequest(graph=graph, label=label), timeout)

    async def rollback(
        self, graph: str, version: int | str = 0, *, timeout: float | None = None
    ) -> Version:
        """Publishes a copy of an earlier version, with its optimiser state, and gives the copy.

        By default that is the one before the version that is served.
        """
        request = pb.RollbackRequest(graph=graph, **select(version))
        reply = await self._ask("Rollback", request, timeout)
        return _results.to_version(pb.Version.FromString(reply))

    async def set_device(
        self,
        graph: str,
        device: str | None,
        *,
        allow_float16: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Chooses one of `info().devices` for the graph. None follows the server's choice."""
        choice = pb.DeviceChoice(device=device, allow_float16=allow_float16) if device else None
        await self._ask("SetDevice", pb.SetDeviceRequest(graph=graph, choice=choice), timeout)

    async def delete(
        self, graph: str, version: int | str | None = None, *, timeout: float | None = None
    ) -> None:
        """Removes one version that is neither the latest nor labelled, or else the whole graph."""
        if version is None:
            await self._ask("DeleteGraph", pb.DeleteGraphRequest(graph=graph), timeout)
        else:
            number = await self._number(graph, version, timeout)
            request = pb.DeleteVersionRequest(graph=graph, version=number)
            await self._ask("DeleteVersion", request, timeout)

    async def list(self, *, timeout: float | None = None) -> dict[str, Version]:
        """Gives the latest version of each graph, by name."""
        reply = await self._ask("ListGraphs", pb.ListGraphsRequest(), timeout)
        entries = pb.ListGraphsResponse.FromString(reply).graphs
        return {entry.name: _results.to_version(entry.latest) for entry in entries}

    async def info(self, *, timeout: float | None = None) -> ServerInfo:
        """Gives the server's build, devices and limits."""
        reply = await self._ask("GetServerInfo", pb.GetServerInfoRequest(), timeout)
        return _results.to_server_info(pb.ServerInfo.FromString(reply))

    async def _ask(self, method: str, request: Message, timeout: float | None) -> bytes:
        return await self._connection.call(method, encode(request), timeout)

    async def _number(self, graph: str, version: int | str, timeout: float | None) -> int:
        """For the requests that take no label."""
        if isinstance(version, str):
            return (await self.describe(graph, version=version, timeout=timeout)).version
        return version

    async def _export(
        self, request: pb.ExportGraphRequest, path: Path, timeout: float | None
    ) -> Exported:
        request.data_location = _export.data_path(path).name
        requests = only(encode(request))
        async with self._connection.stream("ExportGraph", requests, timeout) as replies:
            return await _export.save(replies, path, self._connection)
