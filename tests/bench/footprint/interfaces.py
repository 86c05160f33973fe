"""The calls that the other tables leave out. Each function's work is `scale` times its least."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx.parser

from ..models import Arrays, Mlp
from ..timing import Form, Settings, sampler
from ..turns import Peer, Prepared, Times, by_turns, check_agreement, local_server
from ..work import Evaluate, Row

Measured = Iterator[tuple[str, str, Times]]  # What we do, what the peer does, and the times.

REPEATS = 3
COLUMNS = 16

_COLUMN_SUMS = f"""
<ir_version: 10, opset_import: ["" : 21]>
sums (float[N, {COLUMNS}] x) => (float[{COLUMNS}] y) <int64[1] first = {{0}}> {{
  y = ReduceSum<keepdims = 0>(x, first)
}}
"""


def _timed(call: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def _load_and_run(model: Path, inputs: Arrays) -> Arrays:
    import onnxruntime  # Once its telemetry is off.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return {"y": session.run(["y"], inputs)[0]}


def _store_once(row: Row, model: onnx.ModelProto, settings: Settings) -> list[float]:
    """The seconds to put, export and restart, then the peers' to load and to save."""
    with tempfile.TemporaryDirectory() as temporary:
        given, exported, store = (Path(temporary, name) for name in ("a.onnx", "b.onnx", "store"))
        save, _ = _timed(partial(onnx.save, model, given))
        load, expected = _timed(partial(_load_and_run, given, row.inputs))
        with local_server(settings, "--data-dir", store) as server:
            put, _ = _timed(partial(server.client.put, "m", given))
            first, before = _timed(partial(server.client.evaluate, "m", row.inputs))
            export, _ = _timed(partial(server.client.export, "m", exported))
        start = time.perf_counter()
        with local_server(settings, "--data-dir", store) as server:
            after = server.client.evaluate("m", row.inputs)
            restart = time.perf_counter() - start
        for results in before, after, _load_and_run(exported, row.inputs):
            check_agreement(row.name, results, expected, slack=10)
    return [put + first, export, restart, load, save]


def storage(scale: int, settings: Settings) -> Measured:
    models = {
        "4 MB": Mlp((1000, 500 * scale, 1000), "tanh"),
        "500 nodes": Mlp((8,) * (250 * scale + 1), "tanh"),
    }
    for size, mlp in models.items():
        row = Row(size, Evaluate(), mlp, batch=1)
        model = onnx.load_from_string(row.onnx(any_batch=True))
        runs = [_store_once(row, model, settings) for _ in range(REPEATS)]
        put, export, restart, load, save = map(statistics.median, zip(*runs, strict=True))
        yield f"Put and first call, {size}", "ONNX Runtime, from a file", Times(put, load)
        yield f"Restart and first call, {size}", "ONNX Runtime, from a file", Times(restart, load)
        yield f"Export, {size}", "`onnx.save`", Times(export, save)


def _in_jax(kind: str, row: Row, tangent: np.ndarray) -> Prepared:
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    ops = SimpleNamespace(linear=lambda x, w, b: x @ w.T + b, activate=lambda _, x: jax.nn.tanh(x))

    def derivative(weights: Arrays, x: jax.Array, tangent: jax.Array) -> jax.Array:
        forward = partial(row.model.forward, ops, weights)
        if kind == "Jacobian":
            return jax.jacrev(forward)(x)
        function = forward if kind == "JVP" else jax.grad(lambda x: forward(x).sum())
        return jax.jvp(function, [x], [tangent])[1]

    arguments = jax.device_put((row.weights, row.inputs["x"], tangent))
    call = partial(jax.jit(derivative).lower(*arguments).compile(), *arguments)
    return {"derivative": np.array(call())}, lambda: call().block_until_ready()


def derivatives(scale: int, settings: Settings) -> Measured:
    rows = Row(
        "MLP 64-512-512-64, batch 100", Evaluate(), Mlp((64, 512, 512, 64), "tanh"), 100 * scale
    )
    wide = Row("MLP 256-4000-64", Evaluate(), Mlp((256, 4000 * scale, 64), "tanh"), 1)
    with Peer() as peer, local_server(settings) as server:
        client = server.client
        calls = {
            "Jacobian": lambda x, _: client.jacobian("m", x, wrt="x")["x"],
            "JVP": lambda x, tangent: client.jvp("m", x, tangents={"x": tangent}).tangent,
            "HVP": lambda x, tangent: client.hvp("m", x, tangents={"x": tangent})["x"],
        }
        for kind, row in zip(calls, (wide, rows, rows), strict=True):
            client.put("m", row.onnx(any_batch=True))
            tangent = np.cos(row.inputs["x"])
            call = partial(calls[kind], row.inputs, tangent)
            ours = Form(kind, {"derivative": call()}, sampler(call))
            theirs = peer.form("JAX", partial(_in_jax, kind, row, tangent))
            check_agreement(kind, ours.results, theirs.results)
            times = Times(*by_turns([ours, theirs], settings.seconds))
            yield f"{kind}, {row.name}", "JAX, in-process", times


def readers(scale: int, settings: Settings) -> Measured:
    """Our time is that of `gradwire eval` to sum a file's columns, less that for one row."""
    header = ",".join(f"x{i}" for i in range(COLUMNS))
    formats = {
        "csv": (
            "`numpy.loadtxt`",
            10_000,
            partial(np.savetxt, fmt="%.6f", delimiter=",", header=header, comments=""),
            partial(np.loadtxt, dtype=np.float32, delimiter=",", skiprows=1),
        ),
        "json": (
            "`json.loads`, `numpy.array`",
            5000,
            lambda path, x: path.write_text(json.dumps(x.astype(float).round(6).tolist())),
            lambda path: np.array(json.loads(path.read_text()), np.float32),
        ),
        "npy": ("`numpy.load`", 100_000, np.save, np.load),
    }
    with tempfile.TemporaryDirectory() as temporary, local_server(settings) as server:
        server.client.put("m", onnx.parser.parse_model(_COLUMN_SUMS))
        sums = Path(temporary, "sums.npy")
        program = [settings.bin / "gradwire", "--server", server.address]

        def evaluate(path: Path) -> None:
            command = [*program, "eval", "m", path, "--output", sums]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        for suffix, (peer, rows, write, read) in formats.items():
            x = np.random.default_rng(0).random((rows * scale, COLUMNS), np.float32)
            whole, one_row = (Path(temporary, f"{name}.{suffix}") for name in ("whole", "one"))
            write(whole, x)
            write(one_row, x[:1])
            evaluate(whole)
            expected = read(whole).sum(0, np.float64).astype(np.float32)
            check_agreement(suffix, {"y": np.load(sums)}, {"y": expected})
            calls = partial(evaluate, whole), partial(evaluate, one_row), partial(read, whole)
            forms = [Form(suffix, {}, sampler(call)) for call in calls]
            ours, start_up, theirs = by_turns(forms, settings.seconds)
            title = f"Read and send {suffix.upper()}, {rows:,}x{COLUMNS}"
            yield title, peer, Times(ours - start_up, theirs)
