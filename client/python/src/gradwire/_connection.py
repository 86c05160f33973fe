"""What carries serialised messages to the service's methods and back.

Every call of the client is written once, as a coroutine over a Connection. The asyncio client
awaits it. The blocking client's connection never suspends, so it runs without an event loop.
"""

import math
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from types import ModuleType
from typing import Any, TypeVar

import grpc

from gradwire import _proto as pb
from gradwire._error import Error, invalid_argument
from gradwire._wire import Parts

T = TypeVar("T")
Options = Mapping[str, int | str]

# The size to aim for in a stream's messages: large enough to hide the cost of each, and small
# enough that its copies stay in cache and its memory is reused.
PIECE_BYTES = 1 << 20

_OPTIONS: Options = {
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


def _headers(token: str | None) -> tuple[tuple[str, str], ...]:
    """Checked here because gRPC's own complaint about a header would quote it."""
    token = (token or "").removeprefix("\N{BYTE ORDER MARK}").strip()
    if not re.fullmatch("[!-~]*", token):
        raise invalid_argument("a token must be one word of printable ASCII, without its role")
    return (("authorization", f"Bearer {token}"),) if token else ()


async def only(request: Parts) -> AsyncIterator[Parts]:
    """A stream of one request."""
    yield request


class Connection(ABC):
    """Methods go by their names in the proto. A failed call raises Error."""

    _grpc: ModuleType
    """`grpc` or `grpc.aio`."""

    def __init__(
        self,
        address: str,
        token: str | None,
        credentials: grpc.ChannelCredentials | None,
        options: Options | None,
    ) -> None:
        self._address = address
        # gRPC's call credentials would need TLS, and a thread for each call.
        headers = _headers(token) or None
        arguments = list({**_OPTIONS, **(options or {})}.items())
        self.channel = (
            self._grpc.insecure_channel(address, arguments)
            if credentials is None
            else self._grpc.secure_channel(address, credentials, arguments)
        )
        self._unary: dict[str, Any] = {}
        self.streaming: dict[str, Any] = {}
        service = pb.DESCRIPTOR.services_by_name["Gradwire"]
        for method in service.methods:
            path = f"/{service.full_name}/{method.name}"
            self._unary[method.name] = partial(self.channel.unary_unary(path), metadata=headers)
            # On the wire, a single request or reply is a stream of one.
            self.streaming[method.name] = partial(
                self.channel.stream_stream(path), metadata=headers
            )

    @abstractmethod
    async def call(self, method: str, request: Parts, timeout: float | None) -> bytes: ...

    @abstractmethod
    def stream(
        self, method: str, requests: AsyncIterator[Parts], timeout: float | None
    ) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Gives the replies, while another thread or task sends `requests`.

        Leaving early cancels the call. So does an exception from `requests`, which is raised here.
        """

    @abstractmethod
    async def offload(self, work: Callable[..., T], *arguments: object) -> T:
        """Runs what may block, such as reading a file, without holding up an event loop."""

    def error(self, code: grpc.StatusCode, message: str | None) -> Error:
        if code is grpc.StatusCode.UNAVAILABLE:
            message = f"the Gradwire server at {self._address} is unavailable: {message}"
        return Error(code, message or "")
