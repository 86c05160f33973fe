"""Adds bytes fields to serialised protobuf messages, and cuts them out, without copying them.

The protobuf runtime copies a bytes field several times in each direction, which takes longer than
sending it. So it handles only the small fields. Serialised fields may come in any order.
"""

from collections.abc import Container

# A serialised message in pieces, to be joined once. Views are of single bytes.
Parts = list[bytes | memoryview]

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED64: 8, _FIXED32: 4}


def field_prefix(number: int, size: int) -> bytes:
    """What comes before the `size` bytes of a bytes or message field."""
    return _varint(number << 3 | _DELIMITED) + _varint(size)


def field(number: int, content: Parts) -> Parts:
    return [field_prefix(number, sum(map(len, content))), *content]


def cut_fields(
    data: bytes, start: int, end: int, numbers: Container[int]
) -> tuple[bytes, list[tuple[int, int, int]]]:
    """Takes the bytes or message fields of these numbers out of the message in data[start:end].

    Gives the rest of it, and each field's number with the start and end of its content.
    """
    kept = []
    cut = []
    kept_from = position = start
    while position < end:
        field_start = position
        tag, position = _read_varint(data, position)
        if tag & 7 == _DELIMITED:
            size, position = _read_varint(data, position)
            position += size
            if tag >> 3 in numbers:
                kept.append(data[kept_from:field_start])
                cut.append((tag >> 3, position - size, position))
                kept_from = position
        elif tag & 7 == _VARINT:
            _, position = _read_varint(data, position)
        else:
            position += _FIXED_BYTES[tag & 7]
    kept.append(data[kept_from:end])
    return b"".join(kept), cut


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The value, and the position after it."""
    value = shift = 0
    while (byte := data[position]) > 0x7F:
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return value | byte << shift, position + 1
