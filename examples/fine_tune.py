"""Fine-tunes pretrained MiniLM to route support messages, while another thread keeps calling it.

Callers get the version labelled "prod" throughout. The new one is tried on held-out messages before
the label moves to it. It is then exported, and ONNX Runtime must give the same outputs.

It needs PyTorch, transformers and ONNX Runtime. `make peers` installs them in build/peers. The
messages were written and labelled by a language model.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import itertools
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers

import gradwire

Rows = dict[str, np.ndarray]

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
INPUTS = ["input_ids", "attention_mask"]
# The last few of each team's messages are never trained on.
HELD_OUT = 4
MESSAGES = {
    "billing": [
        "I was charged twice this month",
        "Please send me last year's invoices",
        "My card was declined at checkout",
        "When will my refund arrive?",
        "The price went up without notice",
        "Can I pay by bank transfer?",
        "The tax on my receipt looks wrong",
        "My discount code was not applied",
        "You took money after I cancelled",
        "What is this extra fee on my statement?",
        "I would like to be billed yearly",
        "The amount due seems too high",
    ],
    "delivery": [
        "My parcel has not arrived",
        "The tracking number does not work",
        "The courier left it in the rain",
        "Do you ship to Norway?",
        "The box came crushed and open",
        "Can it be sent to my office instead?",
        "It has been stuck in customs for a week",
        "Nobody was home when the driver came",
        "Where is my package now?",
        "The postman took it to the wrong house",
        "How long does express shipping take?",
        "It was due on Monday and is still on the truck",
    ],
    "account": [
        "I forgot my password",
        "The sign-in page rejects my email",
        "Please delete my profile",
        "I never get the verification code",
        "How do I change my username?",
        "Someone else has logged in as me",
        "I am locked out after three attempts",
        "How do I turn on two-factor authentication?",
        "The reset link has expired",
        "I cannot log in on my new phone",
        "Can I merge my two accounts?",
        "My credentials stopped working",
    ],
}


def tokenize(part: slice) -> tuple[Rows, np.ndarray]:
    """The inputs and the labels of this part of each team's messages."""
    teams = [messages[part] for messages in MESSAGES.values()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer([*itertools.chain(*teams)], padding=True, return_tensors="np")
    labels = np.repeat(range(len(teams)), [len(messages) for messages in teams])
    return {name: tokens[name] for name in INPUTS}, labels


def export_pretrained(example: Rows, path: Path) -> None:
    """The encoder, under a new classifier with random weights."""
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        MODEL, num_labels=len(MESSAGES)
    )
    torch.onnx.export(
        model.eval(),
        tuple(map(torch.from_numpy, example.values())),
        path,
        input_names=INPUTS,
        output_names=["logits"],
        dynamic_shapes=[{0: "messages", 1: "tokens"}] * len(INPUTS),
        verbose=False,
    )


@contextmanager
def live_traffic(client: gradwire.Client, inputs: Rows) -> Iterator[None]:
    """Keeps calling the graph on another thread, and then tells which versions answered."""
    stop = threading.Event()

    def keep_calling() -> list[tuple[int, float]]:
        calls = []
        for row in itertools.cycle(range(len(inputs["input_ids"]))):
            last, start = stop.wait(0.02), time.perf_counter()
            reply = client.evaluate("router", {name: x[[row]] for name, x in inputs.items()})
            calls.append((reply.version, time.perf_counter() - start))
            if last:
                break
        return calls

    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(keep_calling)
        try:
            yield
        finally:
            stop.set()
    for version, calls in itertools.groupby(caller.result(), lambda call: call[0]):
        times = [1000 * seconds for _, seconds in calls]
        print(
            f"Calls answered by version {version}: {len(times)}, median {np.median(times):.1f} ms"
        )


def fine_tune(client: gradwire.Client, inputs: Rows, labels: np.ndarray) -> int:
    start = time.perf_counter()
    result = client.train(
        "router",
        inputs | {"label": labels},
        loss=gradwire.CrossEntropy("logits", "label"),
        optimizer=gradwire.AdamW(lr=1e-4),
        schedule=gradwire.Cosine(warmup_steps=3),
        clip_norm=1,
        frozen="*embeddings*",
        epochs=8,
        batch_size=8,
    )
    seconds = time.perf_counter() - start
    print(f"Trained version {result.version}: {result.steps} steps in {seconds:.1f} s")
    return result.version


def accuracy(client: gradwire.Client, label: str, inputs: Rows, labels: np.ndarray) -> float:
    logits = client.evaluate("router", inputs, version=label)["logits"]
    right = float(np.mean(logits.argmax(axis=1) == labels))
    print(f"Held-out accuracy of {label}: {right:.0%}")
    return right


def compare_with_onnx_runtime(client: gradwire.Client, inputs: Rows, path: Path) -> None:
    exported = client.export("router", path)
    (theirs,) = onnxruntime.InferenceSession(path).run(["logits"], inputs)
    difference = np.abs(theirs - client.evaluate("router", inputs)["logits"]).max()
    print(f"ONNX Runtime's logits for version {exported.version} differ by {difference:.1e}")
    if not difference < 1e-5:
        sys.exit("ONNX Runtime disagrees")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server-binary", default="build/bin/gradwire-server")
    args = parser.parse_args()

    seen = tokenize(slice(None, -HELD_OUT))
    inputs, labels = tokenize(slice(-HELD_OUT, None))
    with (
        tempfile.TemporaryDirectory() as folder,
        gradwire.LocalServer(args.server_binary) as server,
    ):
        client = server.client
        export_pretrained(inputs, Path(folder, "pretrained.onnx"))
        client.put("router", Path(folder, "pretrained.onnx"))
        client.label("router", "prod")

        with live_traffic(client, inputs):
            client.label("router", "candidate", fine_tune(client, *seen))
            served = accuracy(client, "prod", inputs, labels)
            if accuracy(client, "candidate", inputs, labels) > served:
                client.label("router", "prod", "candidate")
        compare_with_onnx_runtime(client, inputs, Path(folder, "tuned.onnx"))


if __name__ == "__main__":
    main()
