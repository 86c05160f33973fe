"""Evaluation and every kind of derivative, which a client and its streams have in common."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import grpc
from numpy.typing import ArrayLike

from gradwire import _proto as pb
from gradwire._connection import Connection
from gradwire._error import Error, from_request_error, invalid_argument
from gradwire._results import Derivative, Gradients, Hessian, Jvp, Tensors
from gradwire._tensors import Array, Inputs, argument, arguments, decode, encode
from gradwire._wire import Parts

Names = str | Iterable[str]
Mode = Literal["auto", "forward", "reverse"]
_CallsT = TypeVar("_CallsT", bound="Calls")

_MODES = {"auto": None, "forward": "FORWARD", "reverse": "REVERSE"}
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


class Evaluation(Tensors):
    """The outputs of `evaluate`."""

    _tape: "Tape | None" = None

    @property
    def tape(self) -> "Tape":
        if self._tape is None:
            raise AttributeError("there is no tape: pass keep=gradwire.Keep(...) to evaluate")
        return self._tape


class Calls(ABC):
    """In a derivative, `of` and `wrt` name any float tensors: inputs, weights or inner ones.

    `of` may be left out if the graph has one output, and its value comes with the result. A tangent
    or cotangent with one more axis, in front, is many at once; the results then have that axis too.
    """

    _connection: Connection

    @abstractmethod
    def _call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        """Carries one request of Evaluate or Gradient."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: _CallsT) -> _CallsT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def evaluate(
        self,
        graph: str,
        inputs: Inputs,
        *,
        outputs: Names | None = None,
        keep: Keep | None = None,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Evaluation:
        """Computes the graph's declared outputs, or any of its tensors named in `outputs`.

        With `keep`, the result's `tape` can run the backward pass later.
        """
        request = pb.EvaluateRequest(
            graph=graph,
            version=version,
            outputs=to_names(outputs),
            encoding="RAW",
            keep_tape=keep.to_fields() if keep else None,
        )
        parts = encode(request, inputs=arguments(inputs))
        reply, tensors = decode(pb.EvaluateResponse, self._call("Evaluate", parts, timeout))
        if reply.HasField("error"):
            raise from_request_error(reply.error)
        result = Evaluation({tensor.name: tensor.to_array() for tensor in tensors["outputs"]})
        result.version = reply.version
        if keep:
            result._tape = Tape(self, reply.tape)
        return result

    def gradient(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        cotangent: ArrayLike | None = None,
        per_example: bool = False,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Gradients:
        """The gradient of sum(cotangent * of) for each of `wrt`. The default cotangent is all ones.

        With `per_example`, that for each row of the inputs alone, along a first axis.
        """
        request = gradient_request("PER_EXAMPLE" if per_example else "VJP", graph, version, of, wrt)
        return self._differentiate(request, inputs, timeout, cotangent=cotangent)

    def jacobian(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        version: int | None = None,
        timeout: float | None = None,
    ) -> Gradients:
        """For each x of `wrt`, an array of shape of.shape + x.shape, whatever the `mode`."""
        return self._differentiate(
            gradient_request("JACOBIAN", graph, version, of, wrt, mode), inputs, timeout
        )

    def jvp(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        tangents: Mapping[str, ArrayLike],
        version: int | None = None,
        timeout: float | None = None,
    ) -> Jvp:
        """The derivative of `of` as the named tensors move along their `tangents`."""
        request = gradient_request("JVP", graph, version, of)
        result = self._differentiate(request, inputs, timeout, tangents=tangents)
        (tangent,) = result.values()
        return Jvp(result.value, tangent, result.version)

    def hessian(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        version: int | None = None,
        timeout: float | None = None,
    ) -> Hessian:
        """For each a and b of `wrt`, a block [a, b] of shape of.shape + a.shape + b.shape."""
        request = gradient_request("HESSIAN", graph, version, of, wrt, mode)
        # A block's own name, "a,b", is ambiguous where names hold commas.
        number, value, blocks = self._run_gradient(
            encode(request, inputs=arguments(inputs)), timeout
        )
        pairs = itertools.product(request.wrt, request.wrt)
        result = Hessian({pair: block for pair, (_, block) in zip(pairs, blocks, strict=True)})
        result.value, result.version = value, number
        return result

    def hvp(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        tangents: Mapping[str, ArrayLike],
        wrt: Names | None = None,
        cotangent: ArrayLike | None = None,
        version: int | None = None,
        timeout: float | None = None,
    ) -> Gradients:
        """The derivative of `gradient` along `tangents`, whose names are the default `wrt`."""
        request = gradient_request("HVP", graph, version, of, wrt)
        return self._differentiate(request, inputs, timeout, cotangent=cotangent, tangents=tangents)

    def derivative(
        self,
        graph: str,
        inputs: Inputs,
        *,
        of: str | None = None,
        wrt: Names,
        mode: Mode = "auto",
        version: int | None = None,
        timeout: float | None = None,
    ) -> Derivative:
        """Differentiates `of` for each of `wrt` in turn, which may repeat names."""
        request = gradient_request("MIXED", graph, version, of, wrt, mode)
        result = self._differentiate(request, inputs, timeout)
        (tensor,) = result.values()
        return Derivative(result.value, tensor, result.version)

    def _differentiate(
        self,
        request: pb.GradientRequest,
        inputs: Inputs,
        timeout: float | None,
        cotangent: ArrayLike | None = None,
        tangents: Inputs | None = None,
    ) -> Gradients:
        parts = encode(
            request,
            inputs=arguments(inputs),
            cotangent=[] if cotangent is None else [argument("cotangent", cotangent)],
            tangents=arguments(tangents or {}),
        )
        version, value, gradients = self._run_gradient(parts, timeout)
        result = Gradients(gradients)
        result.value, result.version = value, version
        return result

    def _run_gradient(
        self, request: Parts, timeout: float | None
    ) -> tuple[int, Array, list[tuple[str, Array]]]:
        """The version, the value, and the derivatives with their names."""
        reply, tensors = decode(pb.GradientResponse, self._call("Gradient", request, timeout))
        if reply.HasField("error"):
            raise from_request_error(reply.error)
        gradients = [(tensor.name, tensor.to_array()) for tensor in tensors["gradients"]]
        return reply.version, tensors["value"][0].to_array(), gradients


class Tape:
    """A forward pass that the server keeps, with its version, until it is released or expires.

    Leaving a `with` block releases it. `Tape(client, handle)` takes up one made elsewhere.
    """

    def __init__(self, client: Calls, handle: str) -> None:
        self._client = client
        self._released = False
        self.handle = handle

    def gradient(
        self,
        cotangent: ArrayLike | None = None,
        *,
        release: bool = False,
        timeout: float | None = None,
    ) -> Gradients:
        """As the client's `gradient`, without the forward pass. `release` makes it the last use."""
        request = pb.GradientRequest(tape=self.handle, release_tape=release, encoding="RAW")
        result = self._client._differentiate(request, {}, timeout, cotangent=cotangent)
        self._released |= release
        return result

    def release(self, *, timeout: float | None = None) -> None:
        """Frees the tape, unless it is gone already."""
        if self._released:
            return
        request = encode(pb.ReleaseTapeRequest(tape=self.handle))
        try:
            self._client._connection.call("ReleaseTape", request, timeout)
        except Error as error:
            if error.code is not grpc.StatusCode.NOT_FOUND:
                raise
        self._released = True

    def __enter__(self) -> "Tape":
        return self

    def __exit__(self, *exception: object) -> None:
        # A failure here would hide the block's own, and the tape expires anyway.
        with suppress(Error):
            self.release(timeout=_RELEASE_SECONDS)


def to_names(names: Names | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def gradient_request(
    kind: str,
    graph: str,
    version: int | None,
    of: str | None,
    wrt: Names | None = None,
    mode: Mode = "auto",
) -> pb.GradientRequest:
    if mode not in _MODES:
        raise invalid_argument(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    return pb.GradientRequest(
        graph=graph,
        version=version,
        of=of,
        wrt=to_names(wrt),
        encoding="RAW",
        kind=kind,
        mode=_MODES[mode],
    )
