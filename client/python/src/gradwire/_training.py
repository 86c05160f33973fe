"""The calls that change a graph's weights."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import ArrayLike
from typing_extensions import Unpack

from gradwire import _optimizers, _progress, _results, _train_data, _wire
from gradwire import _proto as pb
from gradwire._graphs import GraphCalls
from gradwire._optimizers import Optimizer
from gradwire._progress import Watcher
from gradwire._results import Published, TrainResult
from gradwire._tensors import Argument, Inputs, arguments, encode
from gradwire._train_options import EarlyStopping, TrainOptions, to_config

T = TypeVar("T")
Data = Mapping[str, Any] | Iterable[Inputs] | AsyncIterable[Inputs]

_END: Any = object()


@dataclass(frozen=True)
class Chunk:
    """Rows for `train_online`, which are skipped if the graph has learnt from this id before."""

    data: Inputs
    request_id: str


class TrainingCalls(GraphCalls):
    """Each starts from the latest version, and publishes nothing unless it succeeds.

    With a `request_id`, a retry gives the first call's result and applies nothing again. With an
    `expected_version`, the call is ABORTED unless that is the latest when its turn comes.
    """

    async def train(
        self,
        graph: str,
        data: Data,
        *,
        validation: Data | None = None,
        early_stopping: EarlyStopping | int | None = None,
        train_each_chunk: bool = False,
        request_id: str | None = None,
        expected_version: int | None = None,
        progress: bool | Watcher | None = None,
        timeout: float | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainResult:
        """Trains the latest version into a new one. An exception or Ctrl-C cancels the call.

        Args:
            data: The graph's inputs and the loss's target, with a row for each example; or an
                iterable of such chunks, which is read on another thread.
            validation: Other rows in the same form, which are scored after each epoch.
            early_stopping: A number stands for the patience.
            train_each_chunk: Runs all epochs on each chunk in turn, so that there may be any
                number. By default the server gathers the chunks into one data set.
            progress: True shows a bar and False none; by default a terminal gets one after a
                second. A function is called with each `Progress` instead.
            options: `loss`, `optimizer`, `epochs` and the rest of `TrainOptions`.
        """
        if isinstance(early_stopping, int):
            early_stopping = EarlyStopping(early_stopping)
        config = to_config(options, early_stopping)
        guard = pb.Guard(request_id=request_id, expected_version=expected_version)
        rows = _if_small(data)
        held_out = [] if validation is None else _if_small(validation)
        if progress is None and rows and _train_data.is_one_step(rows, config):
            progress = False
        with _progress.watch(progress, graph) as watcher:
            # A stream takes several times as long to set up as a small step does.
            if rows is not None and held_out is not None and watcher is None:
                request = pb.TrainRequest(graph=graph, config=config, guard=guard)
                parts = encode(request, data=rows, validation_data=held_out)
                return await self._publish("Train", parts, timeout)
            mode = "EACH_CHUNK" if train_each_chunk else "GATHER"
            setup = {"graph": graph, "config": config, "mode": mode, "guard": guard}
            # Where each chunk is trained on apart, splitting one would change the result.
            chunks = self._chunks(graph, data, validation, not train_each_chunk, timeout)
            return await self._stream_train(setup, chunks, watcher, None, timeout)

    async def train_online(
        self,
        graph: str,
        chunks: Iterable[Inputs | Chunk] | AsyncIterable[Inputs | Chunk],
        *,
        progress: Watcher | None = None,
        published: Callable[[Published], object] | None = None,
        expected_version: int | None = None,
        timeout: float | None = None,
        **options: Unpack[TrainOptions],
    ) -> TrainResult:
        """Trains on each chunk as it comes and publishes as it goes, until the chunks end.

        If the call fails, what it has published stays. The result covers the whole stream.

        Args:
            chunks: Each is as `train`'s data, or a `Chunk`, which adds a request id to that.
            progress: Is called after every step.
            published: Is called with each version, once that is on disk.
            options: `loss`, `optimizer`, `epochs` and the rest of `TrainOptions`.
        """

        async def requests() -> AsyncIterator[_wire.Parts]:
            async for chunk in self._each(chunks):
                if isinstance(chunk, Chunk):
                    yield _chunk_request(arguments(chunk.data), request_id=chunk.request_id)
                else:
                    yield _chunk_request(arguments(chunk))

        guard = pb.Guard(expected_version=expected_version)
        setup = {"graph": graph, "config": to_config(options), "mode": "ONLINE", "guard": guard}
        return await self._stream_train(setup, requests(), progress, published, timeout)

    async def set_weights(
        self,
        graph: str,
        weights: Mapping[str, ArrayLike],
        *,
        request_id: str | None = None,
        expected_version: int | None = None,
        timeout: float | None = None,
    ) -> TrainResult:
        """Publishes the latest version with these weights replaced."""
        guard = pb.Guard(request_id=request_id, expected_version=expected_version)
        request = encode(pb.SetWeightsRequest(graph=graph, guard=guard), weights=arguments(weights))
        return await self._publish("SetWeights", request, timeout)

    async def apply_gradients(
        self,
        graph: str,
        gradients: Mapping[str, ArrayLike],
        *,
        optimizer: Optimizer | None = None,
        clip_norm: float | None = None,
        clip_value: float | None = None,
        request_id: str | None = None,
        expected_version: int | None = None,
        timeout: float | None = None,
    ) -> TrainResult:
        """Takes one step of the optimiser, as `train` would, on gradients computed elsewhere."""
        request = pb.ApplyGradientsRequest(
            graph=graph,
            optimizer=_optimizers.to_proto(optimizer, clip_norm, clip_value),
            guard=pb.Guard(request_id=request_id, expected_version=expected_version),
        )
        parts = encode(request, gradients=arguments(gradients))
        return await self._publish("ApplyGradients", parts, timeout)

    async def _publish(
        self, method: str, request: _wire.Parts, timeout: float | None
    ) -> TrainResult:
        reply = await self._connection.call(method, request, timeout)
        return _results.to_train_result(pb.TrainResponse.FromString(reply))

    async def _stream_train(
        self,
        setup: dict[str, Any],
        chunks: AsyncIterator[_wire.Parts],
        progress: Watcher | None,
        published: Callable[[Published], object] | None,
        timeout: float | None,
    ) -> TrainResult:
        async def requests() -> AsyncIterator[_wire.Parts]:
            yield encode(pb.StreamTrainRequest(setup=setup))
            async for chunk in chunks:
                yield chunk

        async with self._connection.stream("StreamTrain", requests(), timeout) as replies:
            async for serialised in replies:
                reply = pb.StreamTrainResponse.FromString(serialised)
                if progress is not None and reply.HasField("progress"):
                    await _tell(progress, _results.to_progress(reply.progress))
                if published is not None and reply.HasField("published"):
                    news = Published(reply.published.version, reply.published.chunks)
                    await _tell(published, news)
        return _results.to_train_result(reply.result)

    async def _chunks(
        self, graph: str, data: Data, validation: Data | None, split: bool, timeout: float | None
    ) -> AsyncIterator[_wire.Parts]:
        """The requests that carry both kinds of rows. One chunk is held at a time."""
        described = None
        for source, held_out in (data, False), (() if validation is None else validation, True):
            async for chunk in self._each([source] if isinstance(source, Mapping) else source):
                tensors = arguments(chunk)
                pieces: Iterable[list[Argument]] = [tensors]
                if split and _train_data.is_worth_splitting(tensors):
                    described = described or await self.describe(
                        graph, version="latest", timeout=timeout
                    )
                    pieces = _train_data.split_rows(tensors, described)
                for piece in pieces:
                    yield _chunk_request(piece, validation=held_out)

    async def _each(self, items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            iterator = iter(items)
            while (item := await self._connection.offload(next, iterator, _END)) is not _END:
                yield item


def _if_small(data: Data) -> list[Argument] | None:
    """The tensors, if they are all at hand and suit one message."""
    if isinstance(data, Mapping) and _train_data.is_small(tensors := arguments(data)):
        return tensors
    return None


def _chunk_request(data: list[Argument], **fields: Any) -> _wire.Parts:
    content = encode(pb.StreamTrainRequest(chunk=fields).chunk, data=data)
    return _wire.field(pb.StreamTrainRequest.CHUNK_FIELD_NUMBER, content)


async def _tell(listener: Callable[[T], object], news: T) -> None:
    if inspect.isawaitable(heard := listener(news)):
        await heard
