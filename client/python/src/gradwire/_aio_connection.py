"""Carries the asyncio client's messages, on grpc.aio."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import grpc

from gradwire._blocking import finish
from gradwire._connection import Connection, time_limit
from gradwire._error import stream_ended, timed_out
from gradwire._memory import join
from gradwire._wire import Parts

T = TypeVar("T")

# What a write raises once its call has ended. Reading then tells why.
_CALL_ENDED = (grpc.RpcError, asyncio.InvalidStateError)
_WRITE_FAILED = "Internal error from Core"


class _Outcome:
    """The status that ended a streaming call.

    A write that fails as its call ends makes grpc.aio put a status of its own before or over the
    true one (github.com/grpc/grpc/issues/36066). Callbacks still hear of both.
    """

    def __init__(self, call: Any) -> None:
        self._known = asyncio.Event()
        call.add_done_callback(self._note)

    def _note(self, call: Any) -> None:
        if (details := finish(call.details())) != _WRITE_FAILED:
            self._status = finish(call.code()), details
            self._known.set()

    async def status(self) -> tuple[grpc.StatusCode, str]:
        await self._known.wait()
        return self._status


class AsyncConnection(Connection):
    _grpc = grpc.aio

    async def call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        try:
            reply: bytes = await self._unary[method](join(request), timeout=time_limit(timeout))
        except grpc.aio.AioRpcError as failure:
            raise self.error(failure.code(), failure.details()) from None
        return reply

    @asynccontextmanager
    async def stream(
        self, method: str, requests: AsyncIterator[Parts], timeout: float | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        call = self.streaming[method](timeout=time_limit(timeout))
        outcome = _Outcome(call)
        raised: list[BaseException] = []

        async def send() -> None:
            try:
                async for request in requests:
                    try:
                        await call.write(join(request))
                    except _CALL_ENDED:
                        return
                await call.done_writing()
            except BaseException as error:
                raised.append(error)
                call.cancel()

        async def replies() -> AsyncIterator[bytes]:
            try:
                async for reply in call:
                    yield reply
            except grpc.RpcError:
                raise self.error(*await outcome.status()) from None

        sender = asyncio.create_task(send())
        try:
            yield replies()
        except asyncio.CancelledError:
            if raised:
                raise raised.pop() from None
            raise
        finally:
            call.cancel()
            sender.cancel()

    async def offload(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.to_thread(work, *arguments)


class AsyncOpenStreams:
    """Carries one request at a time, and opens a stream again if it has ended."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = asyncio.Lock()
        self._open: dict[str, tuple[Any, _Outcome]] = {}
        self._closed = False

    async def close(self) -> None:
        async with self._lock:
            self._closed = True
            while self._open:
                _, (call, _) = self._open.popitem()
                await call.done_writing()
                await call.code()

    async def call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        # A stream has one deadline for its whole life, so a request's is kept here.
        try:
            return await asyncio.wait_for(self._exchange(method, request), time_limit(timeout))
        except asyncio.TimeoutError:
            raise timed_out() from None

    async def _exchange(self, method: str, request: Parts) -> bytes:
        async with self._lock:
            if self._closed:
                return await self._connection.call(method, request, None)
            if method not in self._open or self._open[method][0].done():
                call = self._connection.streaming[f"Stream{method}"]()
                self._open[method] = call, _Outcome(call)
            call, outcome = self._open[method]
            try:
                with suppress(*_CALL_ENDED):
                    await call.write(join(request))
                reply = await call.read()
            except grpc.RpcError:
                raise self._connection.error(*await outcome.status()) from None
            except BaseException:
                call.cancel()  # Or the next request would get this one's reply.
                raise
        if not isinstance(reply, bytes):
            raise stream_ended()
        return reply
