"""Times small calls from a C++ client, beside a gRPC server that does nothing. See wire/."""

import json
import subprocess

import gradwire

from .rows import SMALL_EVALUATE
from .timing import Settings


def measure_wire(settings: Settings) -> dict[str, dict[str, float]]:
    """`p50_us` and `calls_per_second`, for each of `empty`, `evaluate` and `gradient`.

    The last two also have `stream_p50_us`.
    """
    with gradwire.LocalServer(settings.bin / "gradwire-server") as server:
        server.client.put("mlp", SMALL_EVALUATE.onnx(any_batch=True))
        command = [
            settings.bin / "gradwire-wire-bench",
            f"--server={server.address}",
            "--graph=mlp",
            f"--rounds={max(1, round(15 * settings.seconds))}",
        ]
        return json.loads(subprocess.check_output(command))
