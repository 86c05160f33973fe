"""Turns a model, in any form that `put` takes, into the bytes to upload.

`onnx` is imported only for the forms that need it, as that takes longer than most uploads.
"""

import codecs
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import grpc
from google.protobuf.message import DecodeError, EncodeError, Message

from gradwire._error import Error, invalid_argument

if TYPE_CHECKING:
    import onnx

Model = Union[str, os.PathLike[str], bytes, bytearray, memoryview, "onnx.ModelProto"]

# The first few bytes of a binary model hold field tags and lengths, which no text does.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
# What every model in text has some of, and hardly any name of a file.
_SYNTAX = re.compile(r"=>|[\n\r{}<]")
# The serialised key by which a tensor names the file of its data.
_EXTERNAL_DATA_KEY = b"\x0a\x08location"


class Upload(NamedTuple):
    content: bytes
    """A serialised ModelProto."""
    external_data: dict[str, Path]
    """Files, by the names that the model has for them."""


def to_upload(model: Model) -> Upload:
    if isinstance(model, str) and _is_text(model):
        return Upload(_from_content(model.encode(), "the model"), {})
    if isinstance(model, (str, os.PathLike)):
        path = Path(model)
        content = _from_content(path.read_bytes(), f"'{path}'")
        return Upload(content, {name: _find(name, path) for name in _locations(content)})
    if isinstance(model, (bytes, bytearray, memoryview)):
        return Upload(_from_content(bytes(model), "the model"), {})
    if not hasattr(model, "opset_import"):
        raise TypeError(f"expected a path, bytes or an onnx.ModelProto, got {type(model).__name__}")
    try:
        return Upload(model.SerializeToString(), {})
    except (EncodeError, ValueError) as error:
        raise invalid_argument(
            f"{error}: save a model of 2 GiB or more with external data, and put its path"
        ) from None


def _is_text(model: str) -> bool:
    # Path.exists raises for a long text.
    return bool(_SYNTAX.search(model)) and not os.path.exists(model)  # noqa: PTH110


def _from_content(content: bytes, label: str) -> bytes:
    """Text is parsed here because the server's parser lacks the newer parts of the syntax."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not content or (not utf16 and _CONTROL_CHARACTER.search(content, 0, 64)):
        return content

    import onnx.parser

    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
        model = onnx.parser.parse_model(re.sub("\r\n?", "\n", text))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0] if isinstance(error, onnx.parser.ParseError) else error
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise invalid_argument(f"{label} is neither binary ONNX nor valid text: {reason}") from None
    # The parser takes these for bit patterns, so that `float16 {1}` would be 6e-8.
    halves = (onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    if any(tensor.data_type in halves and any(tensor.int32_data) for tensor in _tensors(model)):
        raise Error(
            grpc.StatusCode.UNIMPLEMENTED,
            "float16 and bfloat16 elements are not supported in text: use Cast, or a binary file",
        )
    serialised: bytes = model.SerializeToString()
    return serialised


def _tensors(message: Message) -> Iterator[Any]:
    """Every TensorProto, at any depth."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _tensors(inner)


def _locations(content: bytes) -> list[str]:
    if _EXTERNAL_DATA_KEY not in content:
        return []

    import onnx

    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        return []  # The server says what is wrong with it.
    external = (tensor for tensor in _tensors(model) if tensor.data_location == tensor.EXTERNAL)
    entries = (entry for tensor in external for entry in tensor.external_data)
    names = {entry.value for entry in entries if entry.key == "location"}
    return sorted(name for name in names if isinstance(name, str))  # Or else it is not UTF-8.


def _find(location: str, model: Path) -> Path:
    """A model may come from anyone, so it must not get a file from elsewhere uploaded."""
    folder = model.absolute().parent.resolve()
    try:
        path = (folder / location).resolve()
        if not path.is_relative_to(folder):
            problem = "is outside its folder"
        elif path.is_file():
            return path
        else:
            problem = "is missing, or is not a plain file"
    except (OSError, RuntimeError, ValueError) as error:
        problem = f"cannot be read: {error}"
    raise invalid_argument(f"the external data {location!r} of '{model}' {problem}")
