"""The connection of the blocking client, and how that client runs the calls' coroutines."""

import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import grpc

from gradwire._connection import Connection, time_limit
from gradwire._memory import join
from gradwire._wire import Parts

P = ParamSpec("P")
T = TypeVar("T")


def finish(work: Awaitable[T]) -> T:
    """The result of a coroutine that never suspends."""
    try:
        next(work.__await__())
    except StopIteration as done:
        return cast(T, done.value)
    raise TypeError("what waits on an event loop needs gradwire.aio.Client")


def blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Any, P], T]:
    """A method that runs this one, of the object's `_calls`, to its end."""

    @functools.wraps(method)
    def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._calls, *args, **kwargs))

    return run


def status_of(failure: grpc.RpcError) -> tuple[grpc.StatusCode, str]:
    call = cast(grpc.Call, failure)
    return call.code(), call.details()


class BlockingConnection(Connection):
    """Thread-safe. Its coroutines block the thread instead of suspending."""

    _grpc = grpc

    async def call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        try:
            reply: bytes = self._unary[method](join(request), time_limit(timeout))
        except grpc.RpcError as failure:
            raise self.error(*status_of(failure)) from None
        return reply

    @asynccontextmanager
    async def stream(
        self, method: str, requests: AsyncIterator[Parts], timeout: float | None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        started = threading.Event()
        raised: list[BaseException] = []

        def send() -> Iterator[bytes]:
            try:
                while (request := finish(anext(requests, None))) is not None:
                    yield join(request)
            except GeneratorExit:
                raise
            except BaseException as error:
                # Cancel before ending, or the server would take what it has for the whole.
                raised.append(error)
                started.wait()
                call.cancel()

        call = self.streaming[method](send(), time_limit(timeout))
        try:
            started.set()
            yield _each(call)
        except grpc.RpcError as failure:
            if raised:
                raise raised.pop() from None
            raise self.error(*status_of(failure)) from None
        finally:
            call.cancel()

    async def offload(self, work: Callable[..., T], *arguments: object) -> T:
        return work(*arguments)


async def _each(replies: Iterable[bytes]) -> AsyncIterator[bytes]:
    for reply in replies:
        yield reply
