"""Spares large messages their page faults, which take longer than sending them."""

import ctypes
import io
import mmap

from gradwire._wire import Parts

# glibc maps fresh pages for every block of this size or more.
_ALWAYS_MAPPED_BYTES = 32 << 20


def _let_malloc_reuse_messages() -> None:
    """Halves the time of calls that carry from half a megabyte to a few.

    gRPC copies a message four times, and glibc gives the copies back to the system after each call,
    so page faults dominate. It stops doing so for sizes up to that of the largest block freed, if
    that is below 32 MiB. This block is never touched, so it costs no memory.
    """
    bytes(_ALWAYS_MAPPED_BYTES - (1 << 20))


_let_malloc_reuse_messages()


def join(parts: Parts) -> bytes:
    """As `b"".join`. A message that needs fresh pages asks for huge ones, as NumPy's arrays do."""
    size = sum(map(len, parts))
    if size < _ALWAYS_MAPPED_BYTES or not hasattr(mmap, "MADV_HUGEPAGE"):
        return b"".join(parts)
    # CPython writes into these untouched bytes and then gives them back, without a copy.
    message = io.BytesIO(bytes(size))
    start = ctypes.addressof(ctypes.c_char.from_buffer(message.getbuffer()))
    page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
    ctypes.CDLL(None).madvise(page, ctypes.c_size_t(size), mmap.MADV_HUGEPAGE)
    message.writelines(parts)
    return message.getvalue()
