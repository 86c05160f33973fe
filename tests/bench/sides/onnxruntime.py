"""ONNX Runtime: fixed shapes, with the input and output bound ahead. It only evaluates."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

from ..timing import Form, Settings, sampler
from ..work import Evaluate, Row


def forms(row: Row, settings: Settings) -> Iterator[Form]:
    if not isinstance(row.task, Evaluate):
        return
    for threads in sorted({1, settings.threads}):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        try:
            session = onnxruntime.InferenceSession(
                row.onnx(any_batch=False), options, ["CPUExecutionProvider"]
            )
        except NoKernel:  # It lacks some operators in float64.
            return
        y = np.empty((row.batch, *row.model.output_shape), row.dtype)
        binding = session.io_binding()
        binding.bind_cpu_input("x", row.inputs["x"])
        binding.bind_ortvalue_output("y", onnxruntime.OrtValue.ortvalue_from_numpy(y))
        call = partial(session.run_with_iobinding, binding)
        call()
        yield Form(f"IO binding, threads={threads}", {"y": y}, sampler(call))
