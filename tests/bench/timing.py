"""Times one side on one row, in a process of its own."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

from .models import Arrays
from .rows import EMPTY
from .work import Row

SAMPLE_SECONDS = 0.01  # Long enough that reading the clock and waking threads do not count.
MIN_SAMPLES = 5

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


@dataclass(frozen=True)
class Timing:
    """Seconds for one step of a Train row, or one call of any other."""

    form: str
    results: Arrays
    gross: float
    empty_call: float = 0

    @property
    def net(self) -> float:
        # The difference of two medians cannot resolve less than this.
        return max(self.gross - self.empty_call, 0.02 * self.gross)


def sampler(call: Callable[[], object]) -> Callable[[int], float]:
    def sample(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        return time.perf_counter() - start

    return sample


def _warm_up(form: Form) -> int:
    """Returns the number of calls that make a sample."""
    calls = 1
    form.sample(calls)
    while form.sample(calls) < SAMPLE_SECONDS:
        calls *= 2
    return calls


def _median_calls(forms: list[Form], seconds: float) -> list[float]:
    """Samples the forms by turns, so that the machine's drift touches them alike."""
    sized = [(form, _warm_up(form)) for form in forms]
    turns: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(turns) < MIN_SAMPLES or time.perf_counter() < end:
        turns.append([form.sample(calls) / calls for form, calls in sized])
    return [statistics.median(samples) for samples in zip(*turns, strict=True)]


def _measure(side: str, row: Row, settings: Settings, peer: bool) -> list[Timing]:
    forms = importlib.import_module(f"{__package__}.sides.{side}").forms
    empty_forms = forms(EMPTY, settings)
    timings = []
    for form in forms(row, settings):
        medians = _median_calls([form, next(empty_forms)] if peer else [form], settings.seconds)
        timings.append(Timing(form.name, form.results, *(t / form.steps for t in medians)))
    return timings


def measure(side: str, row: Row, settings: Settings, *, peer: bool = False) -> list[Timing]:
    """One timing for each form; none if the side cannot do the row.

    The process ends before the next starts, so that no side's threads spin while another is timed.
    """
    with (
        patch.dict(os.environ, PEER_ENVIRONMENT if peer else {}),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        # A copy of the row leaves its data behind, to be drawn again there.
        return process.submit(_measure, side, replace(row), settings, peer).result()
