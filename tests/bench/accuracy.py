"""Whether two sides computed the same thing, and how exactly each computed Swish."""

import math

import numpy as np

from .exported import Exported
from .models import Arrays, Cnn
from .rows import SWISH
from .work import Evaluate, Row, Train

# On the norm of a tensor's error over the tensor's own.
TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-12}


def _has_kinks(row: Row) -> bool:
    # Max pooling has them. So has Adam, whose first step is the gradient's sign: after two steps of
    # MiniLM, PyTorch compiled is 2e-2 from PyTorch eager.
    return row.model.activation.endswith("relu") or isinstance(row.model, Cnn | Exported)


def _tolerance(row: Row) -> float:
    tolerance = TOLERANCES[row.dtype]
    # Rounding puts a share of the units on the other side of a kink. Each such slope is wholly
    # different, so the norm goes as the root of the share.
    if row.wrt and _has_kinks(row):
        tolerance = math.sqrt(tolerance)
    # Adam scales the smallest gradients up, errors and all. After 8 steps of the largest ReLU row,
    # PyTorch in float32 is 8e-3 from itself in float64.
    return 20 * tolerance if isinstance(row.task, Train) else tolerance


def disagreement(row: Row, ours: Arrays, theirs: Arrays) -> str | None:
    """Says how `theirs` differs, if it does. Trained weights are judged by how far they moved."""
    for name in dict.fromkeys([*row.required, *theirs]):
        if name not in theirs or theirs[name].shape != ours[name].shape:
            return f"'{name}' is missing or has another shape"
        # Softmax ignores this bias, so its gradient is rounding error, which Adam scales up.
        if name.endswith("key.bias"):
            continue
        expected = theirs[name].astype(np.float64)
        start = row.weights[name] if isinstance(row.task, Train) else 0
        error = np.linalg.norm(ours[name] - expected)
        scale = np.linalg.norm(expected - start)
        if not error <= _tolerance(row) * scale:
            return f"'{name}' differs by {error / scale:.1e}, more than {_tolerance(row):.1e}"
    return None


def swish_ulps(row: Row, results: Arrays) -> float | None:
    """The largest error on a Swish row, in units in the last place."""
    if row.model != SWISH:
        return None
    x = row.inputs["x"].astype(np.float64)
    sigmoid = 1 / (1 + np.exp(-x))
    if isinstance(row.task, Evaluate):
        computed, terms = results["y"], [x * sigmoid]
    else:
        scaled = row.inputs["cotangent"] * sigmoid
        computed, terms = results["x"], [scaled, scaled * x * (1 - sigmoid)]
    # The slope's two terms cancel near -1.28, so the unit is that of their sizes together.
    unit = np.spacing(sum(np.abs(term) for term in terms).astype(row.dtype))
    return float(np.max(np.abs(computed - sum(terms)) / unit))
