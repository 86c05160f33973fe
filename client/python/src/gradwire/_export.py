"""Saves what ExportGraph sends."""

import secrets
from collections.abc import AsyncIterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from gradwire import _proto as pb
from gradwire._connection import Connection


@dataclass(frozen=True)
class Exported:
    """The files that an export wrote."""

    version: int
    path: Path
    data_path: Path | None
    """That of the external data, if the model has any."""


def data_path(path: Path) -> Path:
    return path.with_name(path.name + ".data")


async def save(replies: AsyncIterable[bytes], path: Path, connection: Connection) -> Exported:
    """Replaces a file only once all has come, so a call that fails leaves the old ones whole."""
    targets = {"external_data": data_path(path), "onnx": path}
    drafts: dict[str, BinaryIO] = {}
    version = 0
    with ExitStack() as stack:
        async for serialised in replies:
            reply = pb.ExportGraphResponse.FromString(serialised)
            version, kind = reply.version, reply.WhichOneof("piece")
            if kind not in drafts:
                draft = path.with_name(f".gradwire-{secrets.token_hex(8)}")
                drafts[kind] = stack.enter_context(draft.open("xb"))
                stack.callback(draft.unlink, missing_ok=True)
            await connection.offload(drafts[kind].write, getattr(reply, kind))
        for file in drafts.values():
            file.close()
        for kind, target in targets.items():
            if kind in drafts:
                Path(drafts[kind].name).replace(target)
    return Exported(version, path, data_path(path) if "external_data" in drafts else None)
