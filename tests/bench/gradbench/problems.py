"""Five problems of GradBench, each as an ONNX model and as Python for JAX and PyTorch.

The definitions and sizes are those of https://github.com/gradbench/gradbench, under evals/.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx.parser

from ..models import Arrays
from ..turns import Job

Sizes = dict[str, int]
Tensor = Any  # Of JAX or PyTorch.

_HEADER = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1, "local" : 1]>'


@dataclass(frozen=True)
class Problem:
    name: str
    text: str  # Its output is the objective, or with `newton` the answer itself.
    draw: Callable[..., Arrays]
    # Ways to write it for a peer, whose fastest counts. Each takes the peer, then the inputs.
    objectives: tuple[Callable[..., Tensor], ...]
    wrt: tuple[str, ...]
    sizes: tuple[Sizes, ...]
    newton: bool = False  # The answer is `step`: the gradient over the Hessian's diagonal.

    def job(self, sizes: Sizes) -> Job:
        name = f"{self.name}, {', '.join(f'{k}={size}' for k, size in sizes.items())}"
        model = onnx.parser.parse_model(_HEADER + self.text).SerializeToString()
        inputs = self.draw(np.random.default_rng(0), **sizes)
        return Job(name, model, inputs, () if self.newton else self.wrt)


# The Wishart prior has the eval's defaults, m = 0 and gamma = 1.
_GMM = """
gmm (double[N, D] x, double[K] alpha, double[K, D] mu, double[K, D] q, double[K, L] lower,
     int64[D, D] places, double offset) => (double y)
<int64[1] second = {1}, int64[1] last = {-1}, int64[4] one_more = {0, 0, 0, 1}> {
  half = Constant<value = double {0.5}>()
  diagonal = Exp(q)
  entries = Concat<axis = 1>(diagonal, lower)
  padded = Pad(entries, one_more)
  factors = Gather<axis = 1>(padded, places)
  points = Unsqueeze(x, second)
  centred = Sub(points, mu)
  whitened = Einsum<equation = "kij,nkj->nki">(factors, centred)
  distances = ReduceSumSquare<keepdims = 0>(whitened, last)
  halved = Mul(distances, half)
  log_weights = LogSoftmax(alpha)
  log_determinants = ReduceSum<keepdims = 0>(q, last)
  log_scales = Add(log_weights, log_determinants)
  beta = Sub(log_scales, halved)
  each = ReduceLogSumExp<keepdims = 0>(beta, last)
  likelihood = ReduceSum<keepdims = 0>(each)
  norm = ReduceSumSquare<keepdims = 0>(entries)
  penalty = Mul(norm, half)
  posterior = Sub(likelihood, penalty)
  y = Add(posterior, offset)
}
"""


def _draw_gmm(rng: np.random.Generator, d: int, k: int, n: int) -> Arrays:
    """`places` indexes a row of the diagonal, the lower triangle by columns, and then a 0."""
    count = d * (d + 1) // 2
    places = np.full((d, d), count)
    np.fill_diagonal(places, range(d))
    places.T[np.triu_indices(d, 1)] = range(d, count)
    log_gamma = d * (d - 1) / 4 * math.log(math.pi)
    log_gamma += sum(math.lgamma((d + 1 - j) / 2) for j in range(d))
    offset = -n * d / 2 * math.log(2 * math.pi) - k * (count * math.log(2) + log_gamma)
    return {
        "x": rng.normal(size=(n, d)),
        "alpha": rng.normal(size=k),
        "mu": rng.random((k, d)),
        "q": rng.normal(size=(k, d)),
        "lower": rng.normal(size=(k, count - d)),
        "places": places,
        "offset": np.array(offset),
    }


def _gmm(peer: Any, x: Tensor, *parameters: Tensor) -> Tensor:
    alpha, mu, q, lower, places, offset = parameters
    xp = peer.xp
    entries = xp.concatenate([xp.exp(q), lower, xp.zeros_like(q[:, :1])], axis=1)
    whitened = xp.einsum("kij,nkj->nki", entries[:, places], x[:, None] - mu)
    beta = alpha - peer.logsumexp(alpha, 0) + q.sum(1) - 0.5 * (whitened**2).sum(2)
    return peer.logsumexp(beta, 1).sum() - 0.5 * (entries**2).sum() + offset


# A second Gradient is of the first one's sum, which for a diagonal Hessian gives that diagonal.
_KMEANS = """
kmeans (double[N, D] points, double[K, D] centroids) => (double[K, D] step)
<int64[1] last = {-1}> {
  point_norms = ReduceSumSquare(points, last)
  centroid_norms = ReduceSumSquare<keepdims = 0>(centroids, last)
  norms = Add(point_norms, centroid_norms)
  distances = Gemm<alpha = -2.0, transB = 1>(points, centroids, norms)
  nearest = ReduceMin<keepdims = 0>(distances, last)
  cost = ReduceSum<keepdims = 0>(nearest)
  slope = ai.onnx.preview.training.Gradient<xs = ["centroids"], y = "cost">(centroids)
  curvature = ai.onnx.preview.training.Gradient<xs = ["centroids"], y = "slope">(centroids)
  step = Div(slope, curvature)
}
"""


def _draw_kmeans(rng: np.random.Generator, k: int, n: int, d: int) -> Arrays:
    points = rng.random((n, d))
    return {"points": points, "centroids": points[-k:]}  # So that no cluster is empty.


def _kmeans(peer: Any, points: Tensor, centroids: Tensor) -> Tensor:
    norms = (points**2).sum(1)[:, None] + (centroids**2).sum(1)
    return peer.minimum(norms - 2 * (points @ centroids.T), 1).sum()


# The eval asks for these steps, and not for a built-in operator.
_LSE = """
lse (double[N] x) => (double y) {
  largest = ReduceMax<keepdims = 0>(x)
  shifted = Sub(x, largest)
  terms = Exp(shifted)
  total = ReduceSum<keepdims = 0>(terms)
  logarithm = Log(total)
  y = Add(logarithm, largest)
}
"""


def _draw_lse(rng: np.random.Generator, n: int) -> Arrays:
    return {"x": rng.random(n)}


def _lse(peer: Any, x: Tensor) -> Tensor:
    largest = x.max()
    return peer.xp.log(peer.xp.exp(x - largest).sum()) + largest


_LLSQ = """
llsq (double[M] x, double[N] t, double[M] degrees) => (double y) <int64[1] last = {-1}> {
  half = Constant<value = double {0.5}>()
  column = Unsqueeze(t, last)
  powers = Pow(column, degrees)
  fitted = MatMul(powers, x)
  target = Sign(t)
  residuals = Sub(target, fitted)
  squares = ReduceSumSquare<keepdims = 0>(residuals)
  y = Mul(squares, half)
}
"""


def _draw_llsq(rng: np.random.Generator, n: int, m: int) -> Arrays:
    """`t` is an input, so that no side can compute its powers while compiling."""
    return {"x": rng.random(m), "t": np.linspace(-1, 1, n), "degrees": np.arange(float(m))}


def _llsq_by_powers(peer: Any, x: Tensor, t: Tensor, degrees: Tensor) -> Tensor:
    return 0.5 * ((peer.xp.sign(t) - t[:, None] ** degrees @ x) ** 2).sum()


def _llsq_by_products(peer: Any, x: Tensor, t: Tensor, degrees: Tensor) -> Tensor:
    powers = peer.xp.cumprod(peer.xp.where(degrees > 0, t[:, None], 1.0), 1)
    return 0.5 * ((peer.xp.sign(t) - powers @ x) ** 2).sum()


_ODE = """
ode (double[N] x, int64 steps) => (double y) {
  zero = Constant<value = double {0}>()
  two = Constant<value = double {2}>()
  six = Constant<value = double {6}>()
  last = Constant<value = int64 {-1}>()
  count = CastLike(steps, two)
  h = Div(two, count)
  half_h = Div(h, two)
  sixth_h = Div(h, six)
  size = Shape(x)
  start = Expand(zero, size)
  end = Loop(steps, , start) <
      body = trip (int64 i, bool going, double[N] y1) => (bool still, double[N] next) {
    still = Identity(going)
    k1 = local.Slope(x, y1)
    y2 = local.Advance(y1, half_h, k1)
    k2 = local.Slope(x, y2)
    y3 = local.Advance(y1, half_h, k2)
    k3 = local.Slope(x, y3)
    y4 = local.Advance(y1, h, k3)
    k4 = local.Slope(x, y4)
    middle = Add(k2, k3)
    doubled = Mul(middle, two)
    total = Sum(k1, doubled, k4)
    next = local.Advance(y1, sixth_h, total)
  }>
  y = Gather(end, last)
}

<domain: "local", opset_import: ["" : 21]>
Slope (x, y) => (slope) {
  one = Constant<value = double[1] {1}>()
  first = Constant<value_ints = [0]>()
  last = Constant<value_ints = [-1]>()
  head = Slice(y, first, last)
  shifted = Concat<axis = 0>(one, head)
  slope = Mul(x, shifted)
}

<domain: "local", opset_import: ["" : 21]>
Advance (y, h, slope) => (next) {
  change = Mul(h, slope)
  next = Add(y, change)
}
"""


def _draw_ode(rng: np.random.Generator, n: int, s: int) -> Arrays:
    return {"x": rng.random(n), "steps": np.array(s)}


def _ode(peer: Any, x: Tensor, steps: int) -> Tensor:
    def slope(y: Tensor) -> Tensor:
        return x * peer.xp.concatenate([one, y[:-1]])

    def advance(y: Tensor) -> Tensor:
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * (k2 + k3) + k4)

    h, one = 2 / steps, peer.xp.ones_like(x[:1])
    return peer.repeat(steps, advance, peer.xp.zeros_like(x))[-1]


def _nothing(peer: Any, x: Tensor) -> Tensor:
    return x.sum()


# What a gradient costs a peer when there is next to nothing to compute.
EMPTY = Problem("Empty call", "", _draw_lse, (_nothing,), ("x",), ())

PROBLEMS = [
    Problem(
        "gmm",
        _GMM,
        _draw_gmm,
        (_gmm,),
        ("alpha", "mu", "q", "lower"),
        ({"d": 2, "k": 5, "n": 1000}, {"d": 64, "k": 50, "n": 1000}),
    ),
    Problem(
        "kmeans",
        _KMEANS,
        _draw_kmeans,
        (_kmeans,),
        ("centroids",),
        ({"k": 10, "n": 1000, "d": 8}, {"k": 100, "n": 10_000, "d": 16}),
        newton=True,
    ),
    Problem("lse", _LSE, _draw_lse, (_lse,), ("x",), ({"n": 2500}, {"n": 1_280_000})),
    Problem(
        "llsq",
        _LLSQ,
        _draw_llsq,
        (_llsq_by_powers, _llsq_by_products),
        ("x",),
        ({"n": 16, "m": 128}, {"n": 16_392, "m": 128}),
    ),
    # A step reaches 4 elements further, so the gradient is 0 at all of the eval's sizes. The first
    # size here is not one of them: it gives the check of results something to compare.
    Problem(
        "ode",
        _ODE,
        _draw_ode,
        (_ode,),
        ("x",),
        ({"n": 16, "s": 10}, {"n": 1000, "s": 10}, {"n": 10_000, "s": 100}),
    ),
]
