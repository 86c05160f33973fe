"""Cuts training data into chunks of rows that are quick to send."""

from collections.abc import Iterator

from gradwire import _proto as pb
from gradwire._connection import PIECE_BYTES
from gradwire._results import Graph
from gradwire._tensors import Argument


def is_small(data: list[Argument]) -> bool:
    return _bytes(data) <= PIECE_BYTES


def is_one_step(data: list[Argument], config: pb.TrainConfig) -> bool:
    batch = config.batch_size
    return config.epochs == 1 and (not batch or all(t.array.shape[:1] <= (batch,) for t in data))


def is_worth_splitting(data: list[Argument]) -> bool:
    return not is_small(data) and not any(tensor.pattern for tensor in data)


def split_rows(data: list[Argument], graph: Graph) -> Iterator[list[Argument]]:
    """Chunks that the server gathers back into `data`. They are views, so none is read early."""
    whole = _given_whole(data, graph)
    shared = [tensor for tensor in data if tensor.name in whole]
    by_row = [tensor for tensor in data if tensor.name not in whole]
    # Whether tensors of unequal lengths are a fault is for the server to say.
    if len({len(tensor.array) for tensor in by_row}) != 1 or _bytes(by_row) == 0:
        yield data
        return
    # Every chunk repeats the shared tensors, so its rows must not be outweighed by them.
    count = len(by_row[0].array)
    step = max(1, count * max(PIECE_BYTES, 8 * _bytes(shared)) // _bytes(by_row))
    for start in range(0, count, step):
        yield shared + [t._replace(array=t.array[start : start + step]) for t in by_row]


def _given_whole(data: list[Argument], graph: Graph) -> set[str]:
    """The tensors of which every batch gets the whole, by the rule of TrainRequest.data."""
    scalars = {tensor.name for tensor in data if tensor.array.ndim == 0}
    shapes = {t.name: graph.inputs[t.name].shape for t in data if t.name in graph.inputs}
    fixed = {name for name, shape in shapes.items() if shape and isinstance(shape[0], int)}
    has_open_input = bool(shapes.keys() - fixed - scalars)
    return scalars | fixed if has_open_input else scalars


def _bytes(data: list[Argument]) -> int:
    return sum(tensor.array.nbytes for tensor in data)
