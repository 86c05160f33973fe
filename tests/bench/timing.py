"""Times one side on one row, in a process of its own, by turns with the engine."""

import importlib
import multiprocessing
import os
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from unittest.mock import patch

from .models import Arrays
from .rows import EMPTY
from .work import Row

SAMPLE_SECONDS = 0.01  # Long enough that reading the clock and waking threads do not count.
MIN_TURNS = 7

PEER_ENVIRONMENT = {
    # malloc keeps what is freed, so that a large result costs no page faults.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(4 << 30),
    "ORT_DISABLE_TELEMETRY": "1",
}


@dataclass(frozen=True)
class Settings:
    bin: Path
    threads: int
    seconds: float
    profile: bool = False


@dataclass(frozen=True)
class Form:
    """One way for a side to do a row.

    Each module in sides/ has a generator `forms(row, settings)`. It yields the same forms in the
    same order for every row that it can do, so that each meets its own empty call.
    """

    name: str
    results: Arrays
    sample: Callable[[int], float]  # The seconds that so many calls take.
    steps: int = 1  # In one call.


def less_empty_call(gross: float, empty_call: float) -> float:
    # The difference of two medians cannot resolve less than this.
    return max(gross - empty_call, 0.02 * gross)


@dataclass(frozen=True)
class Timing:
    """Seconds for one step of a Train row, or one call of any other."""

    form: str
    results: Arrays
    engine: float  # In the same turns.
    gross: float
    empty_call: float = 0

    @property
    def net(self) -> float:
        return less_empty_call(self.gross, self.empty_call)

    @property
    def ratio(self) -> float:
        return self.net / self.engine


def sampler(call: Callable[[], object]) -> Callable[[int], float]:
    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    return sample


Turn = Callable[[], list[float]]  # The seconds for one step of each of some forms.


def _turn_of(*forms: Form) -> Turn:
    def calls_in_a_sample(form: Form) -> int:
        calls = 1
        form.sample(calls)
        while form.sample(calls) < SAMPLE_SECONDS:
            calls *= 2
        return calls

    def time_step(form: Form, calls: int) -> float:
        form.sample(1)  # Wakes its threads and refills the caches.
        return form.sample(calls) / calls / form.steps

    sized = [(form, calls_in_a_sample(form)) for form in forms]
    return lambda: [time_step(form, calls) for form, calls in sized]


def _medians(turn: Turn, seconds: float) -> list[float]:
    turns: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(turns) < MIN_TURNS or time.perf_counter() < end:
        turns.append(turn())
    return [statistics.median(samples) for samples in zip(*turns, strict=True)]


def _serve(side: str, row: Row, settings: Settings, peer: bool, parent: Connection) -> None:
    """Announces each form, and takes turns at it for as long as the parent asks."""
    forms = importlib.import_module(f"{__package__}.sides.{side}").forms
    empty_forms = forms(EMPTY, settings)
    for form in forms(row, settings):
        if peer:
            turn = _turn_of(form, replace(next(empty_forms), steps=form.steps))
        else:
            turn = _turn_of(form)
        parent.send((form.name, form.results))
        while parent.recv():
            parent.send(turn())
    parent.send(None)


@contextmanager
def _stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def measure_alone(engine: Form, settings: Settings) -> Timing:
    (seconds,) = _medians(_turn_of(engine), settings.seconds)
    return Timing(engine.name, engine.results, seconds, seconds)


def measure(side: str, row: Row, engine: Form, settings: Settings, *, peer: bool) -> list[Timing]:
    """One timing for each form; none if the side cannot do the row.

    A shared machine's speed drifts by a third within a minute, so the side and the engine take
    short turns. The side is stopped in the engine's, since its idle threads would spin.
    """
    context = multiprocessing.get_context("spawn")
    child, parent = context.Pipe()
    # A copy of the row leaves its data behind, to be drawn again there.
    process = context.Process(target=_serve, args=(side, replace(row), settings, peer, parent))
    with patch.dict(os.environ, PEER_ENVIRONMENT if peer else {}), parent:
        process.start()
    with _stopped(process.pid):
        engine_turn = _turn_of(engine)

    def turn() -> list[float]:
        with _stopped(process.pid):
            ours = engine_turn()
        child.send(True)
        return ours + child.recv()

    timings = []
    with child:
        while announced := child.recv():
            timings.append(Timing(*announced, *_medians(turn, settings.seconds)))
            child.send(False)
    process.join()
    return timings
