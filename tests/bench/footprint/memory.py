"""The Footprint targets: the time to start, resident memory, and the first call on a new shape."""

import ctypes
import importlib
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

import gradwire

from ...peers import zoo
from ..models import Arrays
from ..report import duration
from ..timing import Settings, sampler
from ..turns import check_agreement, local_server

Line = list[str]  # What is measured, ours, the peer's, the target, and whether that is met.
Used = tuple[int, Arrays]  # Bytes, and the results.

SERVED = {
    "ResNet-18": (zoo.RESNET18, {"N": 1, "H": 224, "W": 224}),
    "MiniLM-L6": (zoo.MINILM, {"N": 1, "T": 128}),
}
CALLS = 3
BATCH = 8
SETTLING_SECONDS = 6  # The server gives freed memory back within about 5.


def _resident(pid: int | str = "self", *, peak: bool = False) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[1])


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _verdict(ours: float, most: float) -> str:
    return "met" if ours <= most else "missed"


def _beside_peer(title: str, ours: Used, peer: str, measure: Callable[[], Used]) -> Line:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        size, results = fresh.submit(measure).result()
    check_agreement(title, ours[1], results, slack=100)
    theirs = f"{peer}: {_megabytes(size)}"
    return [title, _megabytes(ours[0]), theirs, "the peer's", _verdict(ours[0], size)]


def _in_onnxruntime(model: Path, inputs: Arrays, threads: int) -> Used:
    import onnxruntime

    idle = _resident()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    for _ in range(CALLS):
        (y,) = session.run(["y"], inputs)
    ctypes.CDLL(None).malloc_trim(0)  # As the server does.
    return _resident() - idle, {"y": y}


def _in_torch(data: Arrays) -> Used:
    import torch

    for code in "torch._dynamo", "transformers.models.bert.modeling_bert":  # Else loaded later.
        importlib.import_module(code)
    idle = _resident()
    module = zoo.MINILM.build()
    adam = torch.optim.Adam(module.parameters(), fused=True)
    losses = []
    for x, label in zip(*(torch.tensor(v).split(BATCH) for v in data.values()), strict=True):
        loss = torch.nn.functional.cross_entropy(module(x), label)
        loss.backward()
        adam.step()
        adam.zero_grad()
        losses.append(loss.item())
    return _resident(peak=True) - idle, {"loss": np.array(np.mean(losses), np.float32)}


def idle(settings: Settings) -> Iterator[Line]:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with local_server(settings) as server:
            server.client.info()
            times.append(time.perf_counter() - start)
            size = _resident(server.process.pid)
    ready = statistics.median(times)
    yield ["Start to first reply, no graph", duration(ready), "-", "100 ms", _verdict(ready, 0.1)]
    yield ["Resident when idle", _megabytes(size), "-", "30 MB", _verdict(size, 30e6)]


def served(settings: Settings) -> Iterator[Line]:
    with ExitStack() as stack:
        serving = []
        for name, (network, sizes) in SERVED.items():
            model, inputs = network.export("dynamo"), network.draw(np.random.default_rng(0), sizes)
            server = stack.enter_context(local_server(settings))
            before = _resident(server.process.pid)
            server.client.put("m", model)
            for _ in range(CALLS):
                results = server.client.evaluate("m", inputs)
            peer = partial(_in_onnxruntime, model, inputs, settings.threads)
            serving.append((name, server.process.pid, before, results, peer))
        time.sleep(SETTLING_SECONDS)
        for name, pid, before, results, peer in serving:
            ours = _resident(pid) - before, results
            yield _beside_peer(f"Resident serving {name}, less idle", ours, "ONNX Runtime", peer)


def training(settings: Settings) -> Iterator[Line]:
    rng, rows = np.random.default_rng(0), 2 * BATCH
    data = zoo.MINILM.draw(rng, {"N": rows, "T": 64}) | {"label": rng.integers(384, size=rows)}
    with local_server(settings) as server:
        before = _resident(server.process.pid)
        server.client.put("m", zoo.MINILM.export("dynamo"))
        options = {"batch_size": BATCH, "shuffle": False, "progress": False}
        result = server.client.train("m", data, loss=gradwire.CrossEntropy("y", "label"), **options)
        ours = _resident(server.process.pid, peak=True) - before, {"loss": np.array(result.loss)}
    title = "Peak training MiniLM-L6 (Adam, 8x64), less idle"
    yield _beside_peer(title, ours, "PyTorch", partial(_in_torch, data))


def new_shape(settings: Settings) -> Iterator[Line]:
    with local_server(settings) as server:
        server.client.put("m", zoo.MINILM.export("dynamo"))
        times = []
        for tokens in range(128, 120, -1):
            inputs = zoo.MINILM.draw(np.random.default_rng(0), {"N": 1, "T": tokens})
            sample = sampler(partial(server.client.evaluate, "m", inputs))
            times.append((sample(1), sample(1)))
    yield ["First call after put, MiniLM-L6, 128 tokens", duration(times[0][0]), "-", "-", "-"]
    first, again = map(statistics.median, zip(*times[1:], strict=True))
    ours = f"{duration(first)} (then {duration(again)})"
    yield [
        "First call on a new shape, 121 to 127 tokens",
        ours,
        "-",
        "50 ms",
        _verdict(first, 0.05),
    ]
