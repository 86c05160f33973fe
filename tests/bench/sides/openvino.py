"""OpenVINO's CPU device: fixed shapes, one request whose tensors stay bound. It only evaluates."""

from collections.abc import Iterator
from functools import partial

import openvino

from ..timing import Form, Settings, sampler
from ..work import Evaluate, Row


def forms(row: Row, settings: Settings) -> Iterator[Form]:
    # It would compute float64 in float32.
    if not isinstance(row.task, Evaluate) or row.dtype == "float64":
        return
    core = openvino.Core()
    model = core.read_model(row.onnx(any_batch=False))
    for threads in sorted({1, settings.threads}):
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the CPU has it.
            "INFERENCE_NUM_THREADS": threads,
        }
        request = core.compile_model(model, "CPU", config).create_infer_request()
        request.set_input_tensor(openvino.Tensor(row.inputs["x"]))
        call = partial(request.infer, share_outputs=True)
        yield Form(f"threads={threads}", {"y": call()[0].copy()}, sampler(call))
