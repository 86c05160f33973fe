"""Serialises NumPy arrays as the Tensor fields of requests."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import ml_dtypes  # noqa: F401  It gives NumPy the dtype bfloat16.
import numpy as np
from google.protobuf.message import Message
from numpy.typing import ArrayLike, NDArray

from gradwire import _proto as pb
from gradwire import _wire
from gradwire._error import invalid_argument

Array = NDArray[Any]

# By their numbers on the wire, where they are little-endian.
DTYPES: dict[int, np.dtype[Any]] = {
    value.number: np.dtype(value.name.lower()).newbyteorder("<")
    for value in pb.DESCRIPTOR.enum_types_by_name["DType"].values
    if value.number != 0
}
_WIRE_DTYPES = {dtype: dtype for dtype in DTYPES.values()} | {
    dtype.newbyteorder(): dtype for dtype in DTYPES.values() if dtype.kind != "V"
}
# Below this, a copy is quicker to make than a view.
_MIN_VIEWED_BYTES = 16 << 10

# A loop sends the same few names, dtypes and shapes again and again.
remember = functools.lru_cache(maxsize=1024, typed=True)


class Sparse(Protocol):
    """Any of SciPy's sparse arrays and matrices."""

    def tocoo(self) -> Any: ...


Inputs = Mapping[str, ArrayLike | Sparse]


class Pattern(NamedTuple):
    """Where the stored elements of a sparse tensor lie."""

    shape: tuple[int, ...]
    coordinates: Array


class Argument(NamedTuple):
    """A tensor to send."""

    name: str
    array: Array
    # True for lists and scalars, which have no dtype of their own and take the graph's.
    untyped: bool
    # If set, `array` holds just the stored elements.
    pattern: Pattern | None = None


def argument(name: str, value: ArrayLike | Sparse) -> Argument:
    if hasattr(value, "tocoo"):
        return _sparse_argument(name, value.tocoo())
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise invalid_argument(f"tensor '{name}' is not an array: {error}") from None
    if array.dtype not in _WIRE_DTYPES:
        supported = ", ".join(dtype.name for dtype in DTYPES.values())
        raise invalid_argument(
            f"tensor '{name}' has dtype {array.dtype}; expected one of {supported}"
        )
    untyped = isinstance(value, (list, tuple, range, int, float, np.generic))
    if untyped and array.dtype == np.float64 and array.max(initial=0) >= 2**63:
        # NumPy rounds integers to floats when only some of them fit int64.
        exact = np.asarray(value, object)
        if all(isinstance(number, int) and number >= 0 for number in exact.flat):
            array = exact.astype(np.uint64)
    return Argument(name, array, untyped)


def arguments(values: Inputs) -> list[Argument]:
    return [argument(name, value) for name, value in values.items()]


def encode(message: Message, **tensors: list[Argument]) -> _wire.Parts:
    """Serialises `message` with `tensors` in its fields of those names."""
    parts: _wire.Parts = [message.SerializeToString()]
    for field, values in tensors.items():
        parts += encode_field(message.DESCRIPTOR.fields_by_name[field].number, values)
    return parts


def encode_field(number: int, tensors: list[Argument]) -> _wire.Parts:
    parts: _wire.Parts = []
    for name, array, untyped, pattern in tensors:
        if pattern:
            parts += _encode_sparse(number, name, array, pattern)
        elif untyped:
            parts += _encode_numbers(number, name, array)
        else:
            parts += _raw_prefix(number, name, array.dtype, array.shape, array.nbytes), _raw(array)
    return parts


def _sparse_argument(name: str, coo: Any) -> Argument:
    # SciPy before 1.13 has matrices only, and no `coords`.
    axes = coo.coords if hasattr(coo, "coords") else (coo.row, coo.col)
    pattern = Pattern(coo.shape, np.stack(axes, axis=1, dtype=np.int64))
    return argument(name, coo.data)._replace(pattern=pattern)


def _encode_sparse(number: int, name: str, array: Array, pattern: Pattern) -> _wire.Parts:
    header = pb.Tensor(name=name, dtype=array.dtype.name.upper(), shape=pattern.shape)
    content = encode(header, coordinates=[argument("", pattern.coordinates)])
    return _wire.field(number, content + _wire.field(pb.Tensor.RAW_FIELD_NUMBER, [_raw(array)]))


def _raw(array: Array) -> bytes | memoryview:
    array = np.ascontiguousarray(array, _WIRE_DTYPES[array.dtype])
    return (
        array.tobytes() if array.nbytes < _MIN_VIEWED_BYTES else array.ravel().view(np.uint8).data
    )


@remember
def _raw_prefix(
    number: int, name: str, dtype: np.dtype[Any], shape: tuple[int, ...], size: int
) -> bytes:
    """All of a Tensor field but for the `size` bytes of its elements, which come last."""
    header = pb.Tensor(name=name, dtype=dtype.name.upper(), shape=shape).SerializeToString()
    header += _wire.field_prefix(pb.Tensor.RAW_FIELD_NUMBER, size)
    return _wire.field_prefix(number, len(header) + size) + header


def _encode_numbers(number: int, name: str, array: Array) -> _wire.Parts:
    tensor = pb.Tensor(name=name, shape=array.shape)
    numbers = array.ravel()
    if array.dtype.kind in "fV":  # The latter is bfloat16.
        tensor.values.extend(numbers.astype(np.float64).tolist())
    elif array.dtype.kind == "u":
        tensor.uint_values.extend(numbers.tolist())
    else:
        tensor.int_values.extend(numbers.astype(np.int64).tolist())
    return _wire.field(number, [tensor.SerializeToString()])
