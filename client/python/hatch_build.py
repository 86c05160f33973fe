"""Compiles the server's proto into the package when it is built. See gradwire/_proto.py."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProto(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        package = Path(self.root, "src/gradwire")
        with tempfile.TemporaryDirectory() as scratch:
            protoc = [
                *(sys.executable, "-m", "grpc_tools.protoc"),
                f"--proto_path={Path(self.root).parents[1] / 'proto'}",
                f"--descriptor_set_out={package / '_proto.binpb'}",
                f"--pyi_out={scratch}",
                "--include_imports",
                "gradwire/v1/gradwire.proto",
            ]
            subprocess.run(protoc, check=True)
            stub = Path(scratch, "gradwire/v1/gradwire_pb2.pyi").read_bytes()
        # protoc's annotations are not complete enough for mypy --strict.
        (package / "_proto.pyi").write_bytes(b"# mypy: ignore-errors\n" + stub)
        build_data["artifacts"] += ["_proto.binpb", "_proto.pyi"]
