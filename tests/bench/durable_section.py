"""Times small durable updates, and what training does to the Evaluate calls beside it."""

import itertools
import json
import os
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gradwire

from .rows import SMALL_EVALUATE
from .timing import Settings

ADAM = gradwire.TrainOptions(loss=gradwire.CrossEntropy("y", "label"))


@dataclass(frozen=True)
class Durable:
    rates: dict[str, float]  # A second.
    latencies: dict[str, dict[str, float]]  # `p50_us` and `p99_us` of Evaluate, by what else runs.


def _examples(rows: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {"x": rng.standard_normal((rows, 32), "float32"), "label": rng.integers(10, size=rows)}


def _rate(seconds: float, work: Callable[[], object]) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < seconds:
        work()
        count += 1
    return count / elapsed


def _sync_rate(folder: Path, seconds: float) -> float:
    """The disk's limit: overwriting as many bytes as a version has, and syncing them."""
    version = bytes(3 * sum(weight.nbytes for weight in SMALL_EVALUATE.weights.values()))
    with (folder / "probe").open("wb", buffering=0) as file:
        return _rate(seconds, lambda: (os.pwrite(file.fileno(), version, 0), os.fdatasync(file)))


def _online_rate(client: gradwire.Client, seconds: float) -> float:
    start, batch = time.perf_counter(), _examples(32)
    chunks = itertools.takewhile(
        lambda _: time.perf_counter() - start < seconds, itertools.repeat(batch)
    )
    return client.train_online("mlp", chunks, **ADAM).steps / (time.perf_counter() - start)


@contextmanager
def _repeating(work: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure_durable(settings: Settings) -> Durable:
    seconds = 3 * settings.seconds
    small, large = _examples(32), _examples(16_384)
    # Beside the programs, as the temporary folder may be in memory.
    with (
        tempfile.TemporaryDirectory(dir=settings.bin) as folder,
        gradwire.LocalServer(settings.bin / "gradwire-server", "--data-dir", folder) as server,
    ):
        client = server.client
        client.put("mlp", SMALL_EVALUATE.onnx(any_batch=True))

        def small_train() -> None:
            client.train("mlp", small, progress=False, **ADAM)

        def long_train() -> None:
            client.train("mlp", large, epochs=50, batch_size=2048, progress=False, **ADAM)

        def latencies() -> dict[str, float]:
            command = [settings.bin / "gradwire-wire-bench", f"--server={server.address}"]
            return json.loads(subprocess.check_output([*command, f"--paced_seconds={seconds}"]))

        rates = {
            "Train calls, one after another": _rate(seconds, small_train),
            "Steps of an online stream": _online_rate(client, seconds),
            "Syncs of as many bytes": _sync_rate(Path(folder), seconds),
        }
        beside = {"Nothing": latencies()}
        for name, work in [("A long Train", long_train), ("Small Train calls", small_train)]:
            with _repeating(work):
                beside[name] = latencies()
        return Durable(rates, beside)
