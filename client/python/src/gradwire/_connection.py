"""Calls the service's methods on serialised messages, and turns gRPC's failures into Error."""

import math
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import grpc

from gradwire import _proto as pb
from gradwire._error import Error, invalid_argument
from gradwire._wire import Parts

# The size to aim for in a stream's messages: large enough to hide the cost of each, and small
# enough that its copies stay in cache and its memory is reused.
PIECE_BYTES = 1 << 20

_OPTIONS: dict[str, int | str] = {
    # The server's limit is the only one.
    "grpc.max_receive_message_length": -1,
    "grpc.max_send_message_length": -1,
    # Calls fail at once between attempts to reconnect, which by default grow two minutes apart
    # and are shared with every other channel to the address.
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
}

# Past this many seconds, some three years, deadlines overflow in gRPC and in Python's locks.
_FOREVER = min(1e8, threading.TIMEOUT_MAX)


def time_limit(timeout: float | None) -> float | None:
    """A timeout as gRPC and locks take it."""
    if timeout is None or timeout >= _FOREVER:
        return None
    if timeout < 0:
        return 0
    if math.isnan(timeout):
        raise invalid_argument("timeout must be a number of seconds, not nan")
    return timeout


class Connection:
    """Thread-safe. Methods go by their names in the proto."""

    def __init__(self, address: str, options: Mapping[str, int | str]) -> None:
        self._address = address
        self._channel = grpc.insecure_channel(address, list({**_OPTIONS, **options}.items()))
        self._unary: dict[str, Any] = {}
        self._streaming: dict[str, Any] = {}
        service = pb.DESCRIPTOR.services_by_name["Gradwire"]
        for method in service.methods:
            path = f"/{service.full_name}/{method.name}"
            self._unary[method.name] = self._channel.unary_unary(path)
            # On the wire, a single request or reply is a stream of one.
            self._streaming[method.name] = self._channel.stream_stream(path)

    def close(self) -> None:
        self._channel.close()

    def call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        try:
            reply: bytes = self._unary[method](b"".join(request), time_limit(timeout))
        except grpc.RpcError as failure:
            raise self.error(failure) from None
        return reply

    def start(self, method: str, requests: Iterator[bytes], timeout: float | None = None) -> Any:
        """gRPC's own streaming call. Pass its failures to `error`."""
        return self._streaming[method](requests, time_limit(timeout))

    @contextmanager
    def stream(
        self, method: str, requests: Iterable[Parts], timeout: float | None
    ) -> Iterator[Iterator[bytes]]:
        """Gives the replies, while another thread sends `requests`.

        Leaving early cancels the call. So does an exception from `requests`, which is raised here.
        """
        started = threading.Event()
        raised: list[BaseException] = []

        def send() -> Iterator[bytes]:
            try:
                yield from map(b"".join, requests)
            except GeneratorExit:
                raise
            except BaseException as error:
                # Cancel before ending, or the server would take what it has for the whole.
                raised.append(error)
                started.wait()
                call.cancel()

        call = self.start(method, send(), timeout)
        try:
            started.set()
            yield call
        except grpc.RpcError as failure:
            if raised:
                raise raised.pop() from None
            raise self.error(failure) from None
        finally:
            call.cancel()

    def error(self, failure: grpc.RpcError) -> Error:
        call = cast(grpc.Call, failure)
        code, message = call.code(), call.details()
        if code is grpc.StatusCode.UNAVAILABLE:
            message = f"cannot reach a Gradwire server at {self._address}: {message}"
        return Error(code, message)
