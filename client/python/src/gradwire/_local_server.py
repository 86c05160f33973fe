"""Runs a server for the length of a `with` block."""

import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path

import grpc

from gradwire._client import Client

_FREE_PORTS = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
_READY = re.compile("listening on (.+), metrics on (.+)")
_PATIENCE_SECONDS = 30


def _unescape(line: str) -> str:
    """The log is ASCII: a line of JSON, or of text with C's escapes."""
    if line.startswith("{"):
        return str(json.loads(line)["message"])
    return os.fsdecode(line.encode().decode("unicode_escape").encode("latin-1"))


class LocalServer:
    """A gradwire-server process on free loopback ports, with a temporary store.

    `flags` may name another `--listen`, or another `--data-dir`, which is then kept. `env` adds to
    the server's environment. `token` and `credentials` are for `client`.
    Entering waits until it logs those ports, at level info. Leaving stops it, and raises
    RuntimeError with the end of its log unless it exits with status 0.
    """

    address: str
    metrics_address: str
    client: Client
    process: subprocess.Popen[bytes]

    def __init__(
        self,
        binary: str | os.PathLike[str] = "gradwire-server",
        *flags: str | os.PathLike[str],
        token: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self._command = [os.fspath(word) for word in (binary, *_FREE_PORTS, *flags)]
        self._token = token
        self._credentials = credentials
        self._env = {**os.environ, **(env or {})}
        self._killed = False

    def __enter__(self) -> "LocalServer":
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gradwire-")))
            command = self._command
            if not any(flag.partition("=")[0] == "--data-dir" for flag in command):
                command = [*command, "--data-dir", str(scratch / "data")]
            self._log = scratch / "log"
            with self._log.open("wb") as log:
                self.process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self._env
                )
            stack.callback(self._stop)
            self.address, self.metrics_address = self._wait_until_ready().groups()
            self.client = stack.enter_context(
                Client(
                    self.address,
                    self._token,
                    self._credentials,
                    options={"grpc.enable_http_proxy": 0},
                )
            )
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def kill(self) -> None:
        """Ends the server at once with SIGKILL, as a crash would. Leaving then raises nothing."""
        self._killed = True
        self.process.kill()
        self.process.wait()

    def log(self) -> str:
        """What the server has written so far."""
        return self._log.read_text(errors="replace")

    def metrics(self) -> str:
        """The page at /metrics, in Prometheus's text format."""
        with closing(http.client.HTTPConnection(self.metrics_address)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def _wait_until_ready(self) -> re.Match[str]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            *whole_lines, _ = self.log().split("\n")
            for line in filter(_READY.search, whole_lines):
                if ready := _READY.search(_unescape(line)):
                    return ready
            time.sleep(0.005)
        raise RuntimeError(f"{self._command[0]} never logged where it listens:\n{self.log()}")

    def _stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
        status = self.process.wait()
        if status and not (self._killed and status == -signal.SIGKILL):
            raise RuntimeError(
                f"{self._command[0]} exited with status {status}:\n{self.log()[-20_000:]}"
            )
