"""Evaluation and every kind of derivative, which a client and its streams have in common."""

import itertools
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import grpc
from numpy.typing import ArrayLike
from typing_extensions import Self

from gradwire import _proto as pb
from gradwire._connection import Connection
from gradwire._error import Error, from_request_error, invalid_argument
from gradwire._replies import layout_of
from gradwire._requests import Mode, Names, VersionRef, evaluate_request, gradient_request, to_names
from gradwire._results import Derivative, Gradients, Hessian, Jvp, Tensors
from gradwire._tensors import Array, Inputs, argument, arguments, encode, encode_field
from gradwire._wire import Parts

# Takes one request of Evaluate or Gradient to the server: the method, the request and a timeout.
Carrier = Callable[[str, Parts, float | None], Awaitable[bytes]]
TapeT = TypeVar("TapeT")

_EVALUATE_INPUTS = pb.EvaluateRequest.INPUTS_FIELD_NUMBER
_GRADIENT_INPUTS = pb.GradientRequest.INPUTS_FIELD_NUMBER
_COTANGENT = pb.GradientRequest.COTANGENT_FIELD_NUMBER
_TANGENTS = pb.GradientRequest.TANGENTS_FIELD_NUMBER
_RELEASE_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Keep:
    """Asks `evaluate` for a tape that gives the gradient of `of` for each of `wrt`."""

    of: str | None = None
    wrt: Names
    ttl: float | None = None
    """The seconds that the tape lasts after each use; by default 60."""

    def to_fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"of": self.of, "wrt": to_names(self.wrt)}
        if self.ttl is not None:
            if not 0 < self.ttl < 2**63:
                raise invalid_argument(f"ttl must be a positive number of seconds, not {self.ttl}")
            fields["ttl"] = {"seconds": int(self.ttl), "nanos": int(self.ttl % 1 * 1e9)}
        return fields


class Evaluation(Tensors, Generic[TapeT]):
    """The outputs of `evaluate`."""

    _tape: TapeT | None = None

    @property
    def tape(self) -> TapeT:
        if self._tape is None:
            raise AttributeError("there is no tape: pass keep=gradwire.Keep(...) to evaluate")
        return self._tape


class Calls(Generic[TapeT]):
    """In a derivative, `of` and `wrt` name any float tensors: inputs, weights or inner ones.

    `of` may be left out if the graph has one output, and its value comes with the result. A tangent
    or cotangent with one more axis, in front, is many at once; the results then have that axis too.
    With `training`, Dropout and BatchNormalization act as they do in `train`; nothing is stored.
    """

    def __init__(
        self, connection: Connection, carry: Carrier, make_tape: Callable[[str], TapeT]
    ) -> None:
        self._connection = connection
        self._carry = carry
        self._make_tape = make_tape

    async def evaluate(
        self,
        graph: str,
        inputs: Inputs,
        *,
        outputs: Names | None = None,
        keep: Keep | None = None,
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Evaluation[TapeT]:
        """Computes the graph's declared outputs, or any of its tensors named in `outputs`.

        With `keep`, the result's `tape` can run the backward pass later.
        """
        parts: Parts = [evaluate_request(graph, version, training, to_names(outputs))]
        if keep:
            parts += encode(pb.EvaluateRequest(keep_tape=keep.to_fields()))
        parts += encode_field(_EVALUATE_INPUTS, arguments(inputs))
        reply = await self._carry("Evaluate", parts, timeout)
        layout = layout_of(pb.EvaluateResponse, reply)
        if layout.message.HasField("error"):
            raise from_request_error(layout.message.error)
        result: Evaluation[TapeT] = Evaluation()
        for output in layout.tensors["outputs"]:
            result[output.name] = output.read(reply)
        result.version = layout.message.version
        if keep:
            result._tape = self._make_tape(layout.message.tape)
        return result

    async def gradient(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        cotangent: ArrayLike | None = None,
        per_example: bool = False,
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Gradients:
        """The gradient of sum(cotangent * of) for each of `wrt`. The default cotangent is all ones.

        With `per_example`, that for each row of the inputs alone, along a first axis.
        """
        kind = "PER_EXAMPLE" if per_example else "VJP"
        request = gradient_request(kind, graph, version, training, of, to_names(wrt))
        return await self._differentiate(request, inputs, timeout, cotangent=cotangent)

    async def jacobian(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Gradients:
        """For each x of `wrt`, an array of shape of.shape + x.shape, whatever the `mode`."""
        request = gradient_request("JACOBIAN", graph, version, training, of, to_names(wrt), mode)
        return await self._differentiate(request, inputs, timeout)

    async def jvp(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        tangents: Mapping[str, ArrayLike],
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Jvp:
        """The derivative of `of` as the named tensors move along their `tangents`."""
        request = gradient_request("JVP", graph, version, training, of)
        result = await self._differentiate(request, inputs, timeout, tangents=tangents)
        (tangent,) = result.values()
        return Jvp(result.value, tangent, result.version)

    async def hessian(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Hessian:
        """For each a and b of `wrt`, a block [a, b] of shape of.shape + a.shape + b.shape."""
        names = to_names(wrt) or ()
        request = gradient_request("HESSIAN", graph, version, training, of, names, mode)
        # A block's own name, "a,b", is ambiguous where names hold commas.
        number, value, blocks = await self._run_gradient(request, inputs, timeout)
        pairs = itertools.product(names, names)
        result = Hessian({pair: block for pair, (_, block) in zip(pairs, blocks, strict=True)})
        result.value, result.version = value, number
        return result

    async def hvp(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        tangents: Mapping[str, ArrayLike],
        wrt: Names | None = None,
        cotangent: ArrayLike | None = None,
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Gradients:
        """The derivative of `gradient` along `tangents`, whose names are the default `wrt`."""
        request = gradient_request("HVP", graph, version, training, of, to_names(wrt))
        return await self._differentiate(
            request, inputs, timeout, cotangent=cotangent, tangents=tangents
        )

    async def derivative(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        training: bool = False,
        version: VersionRef = None,
        timeout: float | None = None,
    ) -> Derivative:
        """Differentiates `of` for each of `wrt` in turn, which may repeat names."""
        request = gradient_request("MIXED", graph, version, training, of, to_names(wrt), mode)
        result = await self._differentiate(request, inputs, timeout)
        (tensor,) = result.values()
        return Derivative(result.value, tensor, result.version)

    async def _differentiate(
        self,
        request: bytes,
        inputs: Inputs,
        timeout: float | None,
        cotangent: ArrayLike | None = None,
        tangents: Inputs | None = None,
    ) -> Gradients:
        version, value, gradients = await self._run_gradient(
            request, inputs, timeout, cotangent, tangents
        )
        result = Gradients(gradients)
        result.value, result.version = value, version
        return result

    async def _run_gradient(
        self,
        request: bytes,
        inputs: Inputs,
        timeout: float | None,
        cotangent: ArrayLike | None = None,
        tangents: Inputs | None = None,
    ) -> tuple[int, Array, list[tuple[str, Array]]]:
        """The version, the value, and the derivatives with their names."""
        parts = [request, *encode_field(_GRADIENT_INPUTS, arguments(inputs))]
        if cotangent is not None:
            parts += encode_field(_COTANGENT, [argument("cotangent", cotangent)])
        if tangents:
            parts += encode_field(_TANGENTS, arguments(tangents))
        reply = await self._carry("Gradient", parts, timeout)
        layout = layout_of(pb.GradientResponse, reply)
        if layout.message.HasField("error"):
            raise from_request_error(layout.message.error)
        gradients = [(each.name, each.read(reply)) for each in layout.tensors["gradients"]]
        return layout.message.version, layout.tensors["value"][0].read(reply), gradients


class TapeCalls:
    """The uses of one kept tape."""

    def __init__(self, calls: Calls[Any], handle: str) -> None:
        self._calls = calls
        self._released = False
        self.handle = handle

    async def gradient(
        self,
        cotangent: ArrayLike | None = None,
        *,
        release: bool = False,
        timeout: float | None = None,
    ) -> Gradients:
        """As the client's `gradient`, without the forward pass. `release` makes it the last use."""
        request = pb.GradientRequest(tape=self.handle, release_tape=release, encoding="RAW")
        result = await self._calls._differentiate(
            request.SerializeToString(), {}, timeout, cotangent=cotangent
        )
        self._released |= release
        return result

    async def release(self, *, timeout: float | None = None) -> None:
        """Frees the tape, unless it is gone already."""
        if self._released:
            return
        request = encode(pb.ReleaseTapeRequest(tape=self.handle))
        try:
            await self._calls._connection.call("ReleaseTape", request, timeout)
        except Error as error:
            if error.code is not grpc.StatusCode.NOT_FOUND:
                raise
        self._released = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        # A failure here would hide the block's own, and the tape expires anyway.
        with suppress(Error):
            await self.release(timeout=_RELEASE_SECONDS)
