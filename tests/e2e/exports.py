"""Graphs that cover every rule of the exporter, for whichever runtime is to check the files."""

import numpy as np
from support import normal, typed

X = normal(2, 3, 4, seed=1)


def unary(nodes, weights=None, **constants):
    """Makes the model of a dtype. `nodes` compute y from x."""
    graph = f"(T[N, 3, 4] x) => (T[] y) {{ {nodes} }}"
    return lambda dtype: typed(graph, dtype, weights, **constants)


GRAPHS = {
    "layers": unary(
        "h = MatMul(x, w) a = Tanh(h) n = LayerNormalization(a, s) p = Softmax(n) y = Sin(p)",
        {"w": normal(4, 5), "s": normal(5)},
    ),
    "products": unary(
        "t = Transpose<perm = [0, 2, 1]>(x) p = MatMul(x, t) y = LogSoftmax<axis = 1>(p)"
    ),
    "smooth": unary(
        """a = Gelu(x) b = Gelu<approximate = "tanh">(a) c = Swish<alpha = 1.7>(b) d = Softplus(c)
        e = ai.gradwire.Log1p(d) f = Sin(e) g = Sqrt(f) h = Pow(g, x) y = Sigmoid(h)"""
    ),
    "kinks": unary(
        """a = ai.gradwire.GeneralRelu(x, leak, sub, cap) b = Abs(x) c = Relu(x) d = Max(a, c)
        e = LeakyRelu(x) f = Mul(d, b) y = Mul(f, e)""",
        leak=0.1,
        sub=0.4,
        cap=0.5,
    ),
    "slices": unary(
        """a = Slice(x, last, before, two, back) b = Slice(x, one, last, two) c = Mul(b, b)
        d = Slice(x, last, before, two, last) e = Mul(d, x) y = Concat<axis = 2>(a, c, e)""",
        last=[-1],
        before=[-9],
        one=[1],
        two=[2],
        back=[-2],
    ),
    "gathers": unary(
        "a = Gather<axis = 1>(x, rows) b = GatherElements<axis = 1>(x, each) y = Mul(a, b)",
        rows=[2, -1],
        each=np.arange(16).reshape(2, 2, 4) % 3,
    ),
    "reductions": unary(
        """a = ReduceMax(x, one) b = ReduceMin(x, two) c = ReduceProd(x, one) d = Hardmax(x)
        e = Sum(a, b, c, d) y = Mul(e, x)""",
        one=[1],
        two=[2],
    ),
    "steps": unary(
        """a = Floor(x) b = Round(x) c = Mod<fmod = 1>(x, third) d = Atan(x) e = Elu(x)
        f = Less(a, b) g = Less(c, d) h = Xor(f, g) i = Sum(a, c, e) y = Where(h, i, d)""",
        third=1 / 3,
    ),
    "loss": unary("y = SoftmaxCrossEntropyLoss(x, labels)", labels=np.arange(8).reshape(2, 4) % 3),
}

# Both are from before ONNX had Swish. The first is the C++ builder's.
OPSETS = [17, 21]
OWN_OPERATORS = [
    "y = ai.gradwire.GeneralRelu(x, leak, sub, cap)",
    "a = ai.gradwire.GeneralRelu(x, , , cap) y = ai.gradwire.GeneralRelu(a, leak, sub)",
    "y = ai.gradwire.GeneralRelu(x)",
    "y = ai.gradwire.Swish(x, sub)",
    "a = Abs(x) b = Mul(a, tiny) c = ai.gradwire.Log1p(b) y = Div(c, tiny)",
    "y = ai.gradwire.StopGradient(x)",
    "y = ai.gradwire.SumToShape(x, shape)",
    "y = ai.gradwire.MaxToShape(x, shape)",
    "s = Shape(x) y = ai.gradwire.SumToShape(x, s)",
    "a = Swish(x) y = Swish<alpha = 1.7>(a)",
]


def with_own_operators(nodes, dtype, opset):
    weights = {"leak": 0.1, "sub": 0.4, "cap": 0.5}
    proto = unary(nodes, weights, shape=[3, 1], tiny=1e-9)(dtype)
    del proto.opset_import[2:]
    proto.opset_import[0].version = opset
    return proto


def derivative_cases(client, graph, dtype):
    """The arguments of `export_derivative`, the model's inputs, and its outputs by name."""
    x = {"x": X.astype(dtype)}
    direction = normal(*X.shape, dtype=dtype, seed=2)
    cotangent = normal(*client.evaluate(graph, x)["y"].shape, dtype=dtype, seed=3)
    wrt = ["x", *client.describe(graph).weights]

    result = client.gradient(graph, x, wrt=wrt, cotangent=cotangent)
    expected = {"y": result.value} | {f"{name}_grad": result[name] for name in wrt}
    yield {"wrt": wrt, "cotangent": cotangent.shape}, x | {"y_cotangent": cotangent}, expected

    along, inputs = {"tangents": {"x": X.shape}}, x | {"x_tangent": direction}
    tangent = client.jvp(graph, x, tangents={"x": direction}).tangent
    yield {"kind": "jvp", **along}, inputs, {"y_tangent": tangent}
    product = client.hvp(graph, x, tangents={"x": direction})["x"]
    yield {"kind": "hvp", **along}, inputs, {"x_grad": product}
    jacobian = client.jacobian(graph, x, wrt="x")["x"]
    yield {"kind": "jacobian", "wrt": "x"}, x, {"x_grad": jacobian}
    hessian = client.hessian(graph, x, wrt="x")["x", "x"]
    yield {"kind": "hessian", "wrt": "x"}, x, {"x,x_grad": hessian}
