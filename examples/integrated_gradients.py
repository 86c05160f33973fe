"""Shows which words decide a sentence's sentiment, by integrated gradients on DistilBERT.

Token ids are integers, so the gradients are for an inner tensor of the ordinary export: the words'
embeddings. One Gradient call takes a batch of points on the line from blank words to the real ones.

It needs PyTorch and transformers to export the model. `make peers` installs them in build/peers.
"""

# mypy: disable-error-code="import-not-found"

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers

import gradwire

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SENTENCE = "The plot is thin, but the acting is wonderful and the music is a joy."
# The logits are for negative and positive. Their difference is the log-odds of positive.
POSITIVE = np.array([-1, 1], np.float32)


def export(ids: np.ndarray, path: Path) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
    torch.onnx.export(
        model.eval(),
        (torch.tensor(ids),),
        path,
        input_names=["input_ids"],
        output_names=["logits"],
        dynamic_shapes=[{0: "sentences", 1: "tokens"}],
        verbose=False,
    )


def find_embeddings(path: Path) -> str:
    """The name of the tensor that the token ids select from a table."""
    nodes = onnx.load(path, load_external_data=False).graph.node
    return next(n.output[0] for n in nodes if n.op_type == "Gather" and n.input[1] == "input_ids")


def attribute(
    client: gradwire.Client, embeddings: str, ids: np.ndarray, steps: int
) -> tuple[np.ndarray, float]:
    """Each token's share of the change in log-odds from `ids[0]` to `ids[1]`, and that change."""
    ends = client.evaluate("sentiment", {"input_ids": ids}, outputs=[embeddings, "logits"])
    blank, real = ends[embeddings]
    nodes, weights = np.polynomial.legendre.leggauss(steps)  # For an integral over [-1, 1].
    line = blank + (nodes[:, None, None] + 1) / 2 * (real - blank)
    gradients = client.gradient(
        "sentiment",
        {"input_ids": ids[[1] * steps], embeddings: line.astype(np.float32)},
        wrt=embeddings,
        cotangent=np.outer(weights / 2, POSITIVE).astype(np.float32),
    )
    scores = (gradients[embeddings].sum(0) * (real - blank)).sum(-1)
    before, after = ends["logits"] @ POSITIVE
    return scores, float(after - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentence", nargs="?", default=SENTENCE)
    parser.add_argument("--steps", type=int, default=128, help="points on the line (128)")
    parser.add_argument("--server-binary", default="build/bin/gradwire-server")
    args = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    ids = np.array([tokenizer.encode(args.sentence)] * 2)
    ids[0, 1:-1] = tokenizer.pad_token_id  # The markers at both ends stay.
    with (
        tempfile.TemporaryDirectory() as folder,
        gradwire.LocalServer(args.server_binary) as server,
    ):
        path = Path(folder, "sentiment.onnx")
        export(ids, path)
        server.client.put("sentiment", path)
        scores, change = attribute(server.client, find_embeddings(path), ids, args.steps)

    for word, score in zip(
        tokenizer.convert_ids_to_tokens(ids[1, 1:-1]), scores[1:-1], strict=True
    ):
        bar = ("+" if score > 0 else "-") * round(30 * abs(score) / np.abs(scores).max())
        print(f"{word:>14} {score:+7.3f} {bar}")
    print(f"The scores sum to {scores.sum():.3f}, and the log-odds change by {change:.3f}.")


if __name__ == "__main__":
    main()
