"""ONNX Runtime's side. It is imported only in the peer's process."""

from functools import partial
from pathlib import Path

from ..models import Arrays
from ..turns import Prepared


def onnxruntime_call(model: Path, inputs: Arrays, threads: int) -> Prepared:
    """With the inputs and outputs bound ahead."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    results = dict(zip(names, session.run(names, inputs), strict=True))
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    for name, value in results.items():
        binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(value))
    # The binding does not keep its arrays alive.
    return results, partial(lambda *arrays: session.run_with_iobinding(binding), inputs, results)
