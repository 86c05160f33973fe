"""Runs the gradwire command, which is built beside the server."""

import json
import os
import shlex
import subprocess

from support import SERVER

BINARY = SERVER.with_name("gradwire")


class Cli:
    def __init__(self, address):
        self.environment = os.environ | {"GRADWIRE_ADDRESS": address, "no_grpc_proxy": "127.0.0.1"}

    def run(self, line, *more):
        command = [BINARY, *shlex.split(line), *more]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=60
        )

    def __call__(self, line, *more):
        """The output of a command that must succeed."""
        result = self.run(line, *more)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, line):
        return json.loads(self(line, "--json"))

    def fails(self, code, line, *mentions):
        result = self.run(line)
        assert (result.returncode, result.stdout) == (code, ""), result.stderr
        for mention in mentions:
            assert mention in result.stderr
