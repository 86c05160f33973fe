"""What the benchmark's separate programs share: a graph on the engine, by turns with its peers."""

import argparse
import math
import multiprocessing
import os
import re
import signal
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gradwire

from .accuracy import TOLERANCES
from .models import Arrays
from .report import duration
from .sides import engine
from .timing import PEER_ENVIRONMENT, Form, Settings, sampler
from .work import Evaluate, Gradient

TURNS = 5
SCALES = 1, 10
GROWTH_COLUMNS = ["Gradwire", "Peer", "Ratio", "At 10x", "Peer", "Ratio", "Our growth", "Peer's"]

Wanted = Callable[[str], object]  # Whether to run the row of this name.
Prepared = tuple[Arrays, Callable[[], object]]  # The results of one call, and the call.


@dataclass(frozen=True)
class Job:
    """Evaluates a model or, with `wrt`, takes its gradient. It stands in for a Row."""

    name: str
    model: bytes
    inputs: Arrays
    wrt: Sequence[str] = ()
    batch = steps = 1

    @property
    def task(self) -> Evaluate | Gradient:
        return Gradient() if self.wrt else Evaluate()

    def onnx(self, *, any_batch: bool) -> bytes:
        return self.model


@dataclass(frozen=True)
class Times:
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def cells(self) -> list[str]:
        return [duration(self.ours), duration(self.theirs), f"{self.ratio:.2f}x"]


def growth_cells(small: Times, large: Times) -> list[str]:
    """Those of GROWTH_COLUMNS."""
    growth = large.ours / small.ours, large.theirs / small.theirs
    return [*small.cells, *large.cells, *(f"{factor:.1f}x" for factor in growth)]


def summary(ratios: list[float]) -> str:
    mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
    return f"Geometric mean: {mean:.2f}x. Ratios under 1x: {slower} of {len(ratios)}."


def parse_arguments(name: str, description: str, *, profile: str = "") -> tuple[Settings, Wanted]:
    """Also keeps this process, and all that it starts, to as many cores as there are threads."""
    cpus = sorted(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog=f"python -m tests.bench.{name}", description=description)
    add = parser.add_argument
    add("--bin", type=Path, default=Path("build/bin"), help="where the built programs are")
    add("--rows", default="", metavar="REGEX", help="only the rows whose names match, in any case")
    add("--seconds", type=float, default=0.05, help="to time each side of each row for (0.05)")
    add("--threads", type=int, choices=range(1, len(cpus) + 1), metavar="N", help="(all)")
    if profile:
        add("--profile", action="store_true", help=f"print the steps {profile}")
    parser.set_defaults(threads=len(cpus), profile=False)
    given = parser.parse_args()
    os.sched_setaffinity(0, cpus[: given.threads])
    settings = Settings(given.bin.resolve(), given.threads, given.seconds, given.profile)
    return settings, re.compile(given.rows, re.IGNORECASE).search


def local_server(settings: Settings, *flags: str | Path) -> gradwire.LocalServer:
    return gradwire.LocalServer(settings.bin / "gradwire-server", *flags)


@contextmanager
def on_engine(job: Job, settings: Settings) -> Iterator[Form]:
    # Its own profile takes a second a row.
    with closing(engine.forms(job, replace(settings, profile=False))) as forms:
        yield next(forms)


def _serve(parent: Connection) -> None:
    samplers = {}
    while request := parent.recv():
        match request:
            case name, int(calls):
                parent.send(samplers[name](calls))
            case name, prepare:
                results, call = prepare()
                samplers[name] = sampler(call)
                parent.send(results)


class Peer:
    """A process for a peer. It is stopped between its turns, since its idle threads would spin."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._child, parent = context.Pipe()
        self._process = context.Process(target=_serve, args=(parent,))
        with patch.dict(os.environ, PEER_ENVIRONMENT), parent:
            self._process.start()

    def __enter__(self) -> "Peer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.join()

    def form(self, name: str, prepare: Callable[[], Prepared]) -> Form:
        """Runs `prepare` in that process. The form replaces an earlier one of its name."""
        return Form(name, self._ask(name, prepare), partial(self._ask, name))

    def _ask(self, name: str, request: int | Callable[[], Prepared]) -> Arrays | float:
        os.kill(self._process.pid, signal.SIGCONT)
        self._child.send((name, request))
        answer = self._child.recv()
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer


def by_turns(forms: Sequence[Form], seconds: float) -> list[float]:
    """The median seconds for a call of each form."""

    def sample(form: Form, calls: int) -> float:
        if calls > 1:
            form.sample(1)  # Wakes its threads and refills the caches.
        return form.sample(calls) / calls

    def calls_in_a_turn(form: Form) -> int:
        first = math.ceil(seconds / TURNS / form.sample(1))
        return first if first == 1 else math.ceil(seconds / TURNS / sample(form, min(first, 8)))

    sized = [(form, calls_in_a_turn(form)) for form in forms]
    turns = [[sample(form, calls) for form, calls in sized] for _ in range(TURNS)]
    return [statistics.median(samples) for samples in zip(*turns, strict=True)]


def check_agreement(name: str, ours: Arrays, theirs: Arrays, slack: float = 1) -> None:
    """Exits unless we gave each of `theirs`, to within `slack` times its dtype's tolerance."""
    for key, expected in theirs.items():
        if key not in ours or ours[key].shape != expected.shape:
            sys.exit(f"RESULTS DIFFER\n{name}: '{key}' is missing or has another shape")
        tolerance = slack * TOLERANCES.get(expected.dtype.name, 0)
        wide = expected.astype(np.float64)
        # np.linalg.norm would leave the threads of BLAS spinning.
        error, scale = (math.sqrt(np.square(a).sum()) for a in (ours[key] - wide, wide))
        if not error <= tolerance * scale:
            sys.exit(f"RESULTS DIFFER\n{name}: '{key}' is off by {error:.1e} in {scale:.1e}")


def print_profile(job: Job, settings: Settings) -> None:
    with local_server(settings) as server:
        server.client.put("m", job.model)
        profile = server.client.profile("m", job.inputs, wrt=job.wrt or None)
    print(f"{job.name}: {duration(profile.seconds)}", file=sys.stderr)
    for step in profile.steps[:10]:
        cost = f"{duration(step.seconds):>10} {step.runs:5} runs {step.bytes / 1e6:8.2f} MB"
        print(f"  {cost}  {' '.join(step.operations):.100}", file=sys.stderr)
