"""SGD on a large embedding table, beside PyTorch's sparse gradients."""

import time
from functools import partial

import numpy as np
import onnx.parser
from onnx import numpy_helper

import gradwire

from ..timing import Settings
from ..turns import Peer, Prepared, Times, by_turns, check_agreement, local_server
from .nodes import weight

WIDTH, BATCH, STEPS, EPOCHS = 64, 1024, 128, 5
RATE = 0.01

_MODEL = f"""
<ir_version: 10, opset_import: ["" : 21]>
embedding (int64[N] ids) => (float[N, {WIDTH}] y, float loss) {{
  y = Gather(table, ids)
  loss = ReduceSumSquare<keepdims = 0>(y)
}}
"""


def _draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The table, and an epoch's ids."""
    rng = np.random.default_rng(0)
    return weight(rows, WIDTH).draw(rng), rng.integers(rows, size=STEPS * BATCH)


def _torch_epoch(rows: int) -> Prepared:
    import torch

    table, ids = map(torch.from_numpy, _draw(rows))
    table.requires_grad_()

    def epoch() -> None:
        for batch in ids.split(BATCH):
            y = torch.nn.functional.embedding(batch, table, sparse=True)
            (gradient,) = torch.autograd.grad((y * y).sum(), table)
            table.detach().add_(gradient, alpha=-RATE)

    for _ in range(EPOCHS):
        epoch()
    return {"y": table.detach()[ids[:BATCH]].numpy()}, epoch


def measure_training(rows: int, peer: Peer, settings: Settings) -> tuple[Times, float]:
    """The seconds of a step, and those of our Train call outside its steps.

    Our steps are timed in the server, between its reports of the first and last epochs.
    """
    table, ids = _draw(rows)
    model = onnx.parser.parse_model(_MODEL)
    model.graph.initializer.append(numpy_helper.from_array(table, "table"))
    theirs = peer.form("PyTorch", partial(_torch_epoch, rows))
    ends = {}

    def note(progress: gradwire.Progress) -> None:
        if progress.epoch_end:
            ends[progress.epoch] = time.perf_counter()

    with local_server(settings) as server:
        server.client.put("m", model)
        start = time.perf_counter()
        options = {"epochs": EPOCHS, "batch_size": BATCH, "shuffle": False, "progress": note}
        server.client.train("m", {"ids": ids}, loss="loss", optimizer=gradwire.SGD(RATE), **options)
        call = time.perf_counter() - start
        (their_epoch,) = by_turns([theirs], settings.seconds)
        trained = server.client.evaluate("m", {"ids": ids[:BATCH]})
    check_agreement(f"SGD on {rows} rows", trained, theirs.results)
    epoch = (ends[EPOCHS - 1] - ends[0]) / (EPOCHS - 1)
    return Times(epoch / STEPS, their_epoch / STEPS), call - EPOCHS * epoch
