"""Trains a convolutional network to 91% on Fashion-MNIST through a Gradwire server.

Its BatchNormalization and Dropout nodes are in training mode. The server runs them so in Train, and
in inference mode for validation and Evaluate.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import numpy as np
import onnx.parser
from fashion_mnist import DATA, load

import gradwire

NETWORK = """
<ir_version: 10, opset_import: ["" : 24]>
classifier (float[N, 1, 28, 28] image) => (float[N, 10] logits) {
  conv1 = Conv <pads = [1, 1, 1, 1]> (image, kernel1)
  pool1 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (conv1)
  norm1, next_mean1, next_variance1 =
      BatchNormalization <training_mode = 1> (pool1, scale1, shift1, mean1, variance1)
  hidden1 = Relu(norm1)

  conv2 = Conv <pads = [1, 1, 1, 1]> (hidden1, kernel2)
  pool2 = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (conv2)
  norm2, next_mean2, next_variance2 =
      BatchNormalization <training_mode = 1> (pool2, scale2, shift2, mean2, variance2)
  hidden2 = Relu(norm2)

  features = Flatten(hidden2)
  linear = Gemm(features, w3, b3)
  hidden3 = Relu(linear)
  ratio = Constant <value_float = 0.1> ()
  training = Constant <value = bool {1}> ()
  dropped = Dropout(hidden3, ratio, training)
  logits = Gemm(dropped, w4, b4)
}
"""
VALIDATION_ROWS = 1000


def make_network(seed: int) -> onnx.ModelProto:
    random = np.random.default_rng(seed)

    def draw(fan_in: int, *shape: int) -> np.ndarray:
        return random.uniform(-1, 1, shape) / math.sqrt(fan_in)

    weights = {
        "kernel1": draw(9, 16, 1, 3, 3),
        "kernel2": draw(16 * 9, 32, 16, 3, 3),
        "w3": draw(32 * 7 * 7, 32 * 7 * 7, 128),
        "b3": np.zeros(128),
        "w4": draw(128, 128, 10),
        "b4": np.zeros(10),
    }
    for layer, channels in (1, 16), (2, 32):
        for name, value in ("scale", 1), ("shift", 0), ("mean", 0), ("variance", 1):
            weights[f"{name}{layer}"] = np.full(channels, value)
    model = onnx.parser.parse_model(NETWORK)
    for name, weight in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype("f4"), name))
    return model


def load_rows(folder: Path, split: str) -> dict[str, np.ndarray]:
    images, labels = load(folder, split)
    return {"image": images.reshape(-1, 1, 28, 28), "label": labels}


def report(progress: gradwire.Progress) -> None:
    if progress.epoch_end:
        print(
            f"Epoch {progress.epoch + 1}: loss {progress.loss:.3f},",
            f"validation accuracy {progress.validation_accuracy:.1%}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server-binary", default="build/bin/gradwire-server")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rows", type=int, help="train on only so many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--min-accuracy", type=float, default=0.91, help="fail below this")
    args = parser.parse_args()

    rows, test = load_rows(args.data, "train"), load_rows(args.data, "t10k")
    with gradwire.LocalServer(args.server_binary) as server:
        client = server.client
        client.put("cnn", make_network(args.seed))
        start = time.perf_counter()
        result = client.train(
            "cnn",
            {name: array[VALIDATION_ROWS:][: args.rows] for name, array in rows.items()},
            validation={name: array[:VALIDATION_ROWS] for name, array in rows.items()},
            loss=gradwire.CrossEntropy("logits", "label", smoothing=0.05),
            optimizer=gradwire.AdamW(lr=3e-3),
            schedule=gradwire.Cosine(warmup_steps=20),
            epochs=args.epochs,
            batch_size=64,
            seed=args.seed,
            progress=report,
        )
        print(f"Trained {result.steps} steps in {time.perf_counter() - start:.1f} s")
        batches = np.array_split(test["image"], 40)
        logits = np.vstack([client.evaluate("cnn", {"image": x})["logits"] for x in batches])

    accuracy = np.mean(logits.argmax(axis=1) == test["label"])
    print(f"Test accuracy: {accuracy:.2%}")
    if accuracy < args.min_accuracy:
        sys.exit(f"The accuracy is below {args.min_accuracy:.0%}")


if __name__ == "__main__":
    main()
