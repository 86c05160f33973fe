"""Finds the tensors in serialised replies, which must be raw."""

import functools
import itertools
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from gradwire import _proto as pb
from gradwire import _wire
from gradwire._tensors import DTYPES, Array

MessageT = TypeVar("MessageT", bound=Message)

_RAW = (pb.Tensor.RAW_FIELD_NUMBER,)
_MAX_LAYOUTS = 256


class Place(NamedTuple):
    """A tensor of a reply, and where its elements lie there."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int
    end: int

    def read(self, reply: bytes) -> Array:
        """A copy, as callers expect arrays that are aligned and writable."""
        return np.ndarray(self.shape, self.dtype, reply, self.start).copy()

    def view(self, reply: bytes) -> Array:
        """Flat and read-only. A piece of a weight has fewer elements than its shape."""
        return np.frombuffer(memoryview(reply)[self.start : self.end], self.dtype)


@dataclass(frozen=True)
class Layout(Generic[MessageT]):
    """All of a reply but its elements. Replies share it, so it must not be changed."""

    message: MessageT
    """Without its tensors."""
    tensors: dict[str, list[Place]]
    """By the name of the field."""
    frame: list[tuple[bytes, int]]
    """The bytes around the elements, and where each run of them starts."""

    def fits(self, reply: bytes) -> bool:
        return all(itertools.starmap(reply.startswith, self.frame))


# The replies of a loop differ only in their elements, and comparing is quicker than parsing.
_latest: dict[tuple[type[Message], int], Layout[Any]] = {}


def layout_of(reply_type: type[MessageT], reply: bytes) -> Layout[MessageT]:
    key = reply_type, len(reply)
    layout = _latest.get(key)
    if layout is None or not layout.fits(reply):
        if len(_latest) >= _MAX_LAYOUTS:
            _latest.clear()
        layout = _latest[key] = _parse(reply_type, reply)
    return layout


def _parse(reply_type: type[MessageT], reply: bytes) -> Layout[MessageT]:
    names = _tensor_fields(reply_type.DESCRIPTOR)
    rest, fields = _wire.cut_fields(reply, 0, len(reply), names)
    tensors: dict[str, list[Place]] = {name: [] for name in names.values()}
    frame = []
    framed = 0
    for number, tensor_start, tensor_end in fields:
        header, ((_, start, end),) = _wire.cut_fields(reply, tensor_start, tensor_end, _RAW)
        tensors[names[number]].append(Place(*_parse_header(header), start, end))
        frame.append((reply[framed:start], framed))
        framed = end
    if framed < len(reply):
        frame.append((reply[framed:], framed))
    return Layout(reply_type.FromString(rest), tensors, frame)


@functools.lru_cache(maxsize=1024)
def _parse_header(header: bytes) -> tuple[str, np.dtype[Any], tuple[int, ...]]:
    tensor = pb.Tensor.FromString(header)
    return tensor.name, DTYPES[tensor.dtype], tuple(tensor.shape)


@functools.cache
def _tensor_fields(message: Descriptor) -> dict[int, str]:
    return {f.number: f.name for f in message.fields if f.message_type == pb.Tensor.DESCRIPTOR}
