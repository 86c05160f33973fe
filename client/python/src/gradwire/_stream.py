"""The blocking client's Evaluate and Gradient, over streams that stay open."""

import functools
import queue
import threading
from contextlib import suppress
from typing import Any

import grpc

from gradwire._blocking import status_of
from gradwire._connection import Connection, time_limit
from gradwire._error import stream_ended, timed_out
from gradwire._memory import join
from gradwire._wire import Parts


class OpenStreams:
    """Carries one request at a time, and opens a stream again if it has ended."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._open: dict[str, _Duplex] = {}
        self._closed = False

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._open:
                self._open.popitem()[1].finish()

    async def call(self, method: str, request: Parts, timeout: float | None) -> bytes:
        timeout = time_limit(timeout)
        if not self._lock.acquire(timeout=-1 if timeout is None else timeout):
            raise timed_out()
        try:
            if self._closed:
                return await self._connection.call(method, request, timeout)
            duplex = self._open.get(method)
            if duplex is None or duplex.has_ended():
                duplex = self._open[method] = _Duplex(self._connection, f"Stream{method}")
            return duplex.exchange(request, timeout)
        finally:
            self._lock.release()


class _Duplex:
    """One streaming call, in which each request gets one reply."""

    def __init__(self, connection: Connection, method: str) -> None:
        self._connection = connection
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._call: Any = connection.streaming[method](iter(self._requests.get, None))
        # gRPC's sending thread waits on the queue, however the call ends.
        self._end_requests = functools.partial(self._requests.put, None)
        if not self._call.add_callback(self._end_requests):
            self._end_requests()

    def has_ended(self) -> bool:
        return not self._call.is_active()

    def exchange(self, request: Parts, timeout: float | None) -> bytes:
        # A stream has one deadline for its whole life, so a request's is kept here.
        expired = threading.Event()
        timer = None if timeout is None else threading.Timer(timeout, self._expire, [expired])
        try:
            self._requests.put(join(request))
            if timer:
                timer.start()
            reply: bytes | None = next(self._call, None)
        except grpc.RpcError as failure:
            if expired.is_set():
                raise timed_out() from None
            raise self._connection.error(*status_of(failure)) from None
        except BaseException:
            self._call.cancel()  # Or the next request would get this one's reply.
            raise
        finally:
            if timer and timer.is_alive():
                timer.cancel()
                timer.join()
        if reply is None:
            raise stream_ended()
        return reply

    def finish(self) -> None:
        self._end_requests()
        with suppress(grpc.RpcError):
            next(self._call, None)

    def _expire(self, expired: threading.Event) -> None:
        expired.set()
        self._call.cancel()
