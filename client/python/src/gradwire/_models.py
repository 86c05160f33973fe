"""Turns a model, in any form that `put` takes, into one self-contained ONNX file.

`onnx` is imported only for the forms that need it, as that takes longer than most uploads.
"""

import codecs
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Union

from google.protobuf.message import DecodeError, EncodeError

from gradwire._error import invalid_argument

if TYPE_CHECKING:
    import onnx

Model = Union[str, os.PathLike[str], bytes, bytearray, memoryview, "onnx.ModelProto"]

# The first few bytes of a binary model hold field tags and lengths, which no text does.
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1f]")
# The serialised key by which a tensor names the file of its data.
_EXTERNAL_DATA_KEY = b"\x0a\x08location"


def to_onnx(model: Model) -> bytes:
    if isinstance(model, str) and "=>" in model:  # Every graph's signature has one.
        return _from_content(model.encode(), "the model")
    if isinstance(model, (str, os.PathLike)):
        path = Path(model)
        return _inline_external_data(_from_content(path.read_bytes(), f"'{path}'"), path)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return _from_content(bytes(model), "the model")
    if not hasattr(model, "opset_import"):
        raise TypeError(f"expected a path, bytes or an onnx.ModelProto, got {type(model).__name__}")
    serialised: bytes = model.SerializeToString()
    return serialised


def _from_content(content: bytes, label: str) -> bytes:
    """Text is parsed here because the server's parser lacks the newer parts of the syntax."""
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not content or (not utf16 and _CONTROL_CHARACTER.search(content, 0, 64)):
        return content

    import onnx.parser

    try:
        model = onnx.parser.parse_model(content.decode("utf-16" if utf16 else "utf-8-sig"))
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        reason = error.args[0] if isinstance(error, onnx.parser.ParseError) else error
        if isinstance(reason, bytes):
            reason = reason.decode(errors="replace")
        raise invalid_argument(f"{label} is neither binary ONNX nor valid text: {reason}") from None
    serialised: bytes = model.SerializeToString()
    return serialised


def _inline_external_data(content: bytes, path: Path) -> bytes:
    if _EXTERNAL_DATA_KEY not in content:
        return content

    import onnx

    try:
        model = onnx.load_model_from_string(content)
        # This refuses a file outside the model's folder.
        onnx.load_external_data_for_model(model, str(path.absolute().parent))
        serialised: bytes = model.SerializeToString()
    except (DecodeError, EncodeError, onnx.checker.ValidationError, ValueError) as error:
        raise invalid_argument(f"cannot read '{path}' with its external data: {error}") from None
    return serialised
