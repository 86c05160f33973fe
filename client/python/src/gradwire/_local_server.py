"""Runs a server for the length of a `with` block."""

import http.client
import os
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from gradwire._client import Client

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 30


class LocalServer:
    """A gradwire-server process on free loopback ports, with a temporary data folder.

    Entering waits until it serves. Leaving stops it, and raises RuntimeError with the end of its
    log unless it exits with status 0.
    """

    address: str
    metrics_address: str
    client: Client
    process: subprocess.Popen[bytes]

    def __init__(self, binary: str | os.PathLike[str] = "gradwire-server", *flags: str) -> None:
        self._command = [os.fspath(binary), *flags]

    def __enter__(self) -> "LocalServer":
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gradwire-")))
            with socket.create_server((_HOST, 0)) as one, socket.create_server((_HOST, 0)) as two:
                ports = [one.getsockname()[1], two.getsockname()[1]]
            self.address, self.metrics_address = (f"{_HOST}:{port}" for port in ports)
            flags = ["--listen", self.address, "--metrics-listen", self.metrics_address]
            flags += ["--data-dir", str(folder / "data")]
            self._log = folder / "log"
            with self._log.open("wb") as log:
                self.process = subprocess.Popen(
                    self._command + flags, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            stack.callback(self._stop)
            for port in ports:
                self._wait_for(port)
            self.client = stack.enter_context(
                Client(self.address, options={"grpc.enable_http_proxy": 0})
            )
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def log(self) -> str:
        """What the server has written so far."""
        return self._log.read_text(errors="replace")

    def metrics(self) -> str:
        """The page at /metrics, in Prometheus's text format."""
        with closing(http.client.HTTPConnection(self.metrics_address)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def _wait_for(self, port: int) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((_HOST, port)) == 0:
                    return
            time.sleep(0.005)
        raise RuntimeError(f"{self._command[0]} did not start listening on port {port}")

    def _stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        if status := self.process.wait():
            raise RuntimeError(
                f"{self._command[0]} exited with status {status}:\n{self.log()[-20_000:]}"
            )
