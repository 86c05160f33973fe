"""Solves a Poisson problem with a physics-informed network, trained inside the server.

On the unit square, u_xx + u_yy = -2 pi^2 sin(pi x) sin(pi y), with u = 0 on the edge. The graph
takes the network's Laplacian with nested Gradient nodes, and training makes it match the right-hand
side. The exact solution, sin(pi x) sin(pi y), serves only to measure the error.
"""

import argparse
import time

import numpy as np
import onnx.parser

import gradwire

WIDTH = 24
SHAPES = {"w1": (2, WIDTH), "b1": (WIDTH,), "w2": (WIDTH, WIDTH), "b2": (WIDTH,), "w3": (WIDTH, 1)}

# A Gradient node differentiates `y` for each of `xs`; `zs` are whatever else `y` depends on. It is
# the gradient of a sum, which here is each point's own, as a row depends on no other.
NETWORK = """
<ir_version: 10, opset_import: ["" : 21, "ai.onnx.preview.training" : 1]>
poisson (float[N, 1] x, float[N, 1] y) => (float[N, 1] u) {
  point = Concat <axis = 1> (x, y)
  linear1 = Gemm(point, w1, b1)
  hidden1 = Tanh(linear1)
  linear2 = Gemm(hidden1, w2, b2)
  hidden2 = Tanh(linear2)
  free = MatMul(hidden2, w3)

  # The factor x (1 - x) y (1 - y) holds u at 0 on the edge.
  square = Mul(point, point)
  arches = Sub(point, square)
  columns = Constant <value_ints = [1]> ()
  bubble = ReduceProd(arches, columns)
  u = Mul(bubble, free)

  u_x, u_y = ai.onnx.preview.training.Gradient
    <y = "u", xs = ["x", "y"], zs = ["w1", "b1", "w2", "b2", "w3"]> (x, y, w1, b1, w2, b2, w3)
  u_xx = ai.onnx.preview.training.Gradient
    <y = "u_x", xs = ["x"], zs = ["y", "w1", "b1", "w2", "b2", "w3"]> (x, y, w1, b1, w2, b2, w3)
  u_yy = ai.onnx.preview.training.Gradient
    <y = "u_y", xs = ["y"], zs = ["x", "w1", "b1", "w2", "b2", "w3"]> (y, x, w1, b1, w2, b2, w3)
  laplacian = Add(u_xx, u_yy)
}
"""


def make_network(random: np.random.Generator) -> onnx.ModelProto:
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in SHAPES.items():
        weight = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    return model


def train(client: gradwire.Client, seed: int) -> gradwire.TrainResult:
    random = np.random.default_rng(seed)
    client.put("poisson", make_network(random))
    x, y = random.random((2, 2048, 1), np.float32)
    right_side = -2 * np.pi**2 * np.sin(np.pi * x) * np.sin(np.pi * y)
    return client.train(
        "poisson",
        {"x": x, "y": y, "right_side": right_side.astype(np.float32)},
        loss=gradwire.MeanSquaredError("laplacian", "right_side"),
        optimizer=gradwire.Adam(lr=0.02),
        schedule=gradwire.Cosine(),
        epochs=50,
        batch_size=64,
        seed=seed,
    )


def relative_error(client: gradwire.Client) -> float:
    """In the L2 norm, over a grid that training has not seen."""
    x, y = np.mgrid[0:1:101j, 0:1:101j].astype(np.float32).reshape(2, -1, 1)
    exact = np.sin(np.pi * x) * np.sin(np.pi * y)
    u = client.evaluate("poisson", {"x": x, "y": y})["u"]
    return float(np.linalg.norm(u - exact) / np.linalg.norm(exact))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server-binary", default="build/bin/gradwire-server")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with gradwire.LocalServer(args.server_binary) as server:
        start = time.perf_counter()
        result = train(server.client, args.seed)
        print(
            f"{result.steps} steps in {time.perf_counter() - start:.1f} s; loss {result.loss:.2g}"
        )
        print(f"Relative L2 error: {relative_error(server.client):.3%}")


if __name__ == "__main__":
    main()
