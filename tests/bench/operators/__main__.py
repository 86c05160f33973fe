"""Times single nodes beside ONNX Runtime, at a size and at ten times that size."""

import tempfile
from functools import partial
from pathlib import Path

from ..report import duration, print_table
from ..timing import Settings, less_empty_call
from ..turns import (
    GROWTH_COLUMNS,
    SCALES,
    Job,
    Peer,
    Times,
    by_turns,
    check_agreement,
    growth_cells,
    on_engine,
    parse_arguments,
    print_profile,
    summary,
)
from . import embedding
from .nodes import Node, floats, integers, nodes, weight
from .peer import onnxruntime_call


def measure(job: Job, peer: Peer, settings: Settings, empty_call: float = 0) -> Times:
    """ONNX Runtime's time is that of its better thread count, less `empty_call`."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:  # A pipe is slow for a large model.
        model = Path(file.name)
        model.write_bytes(job.model)
        forms = [
            peer.form(f"threads={threads}", partial(onnxruntime_call, model, job.inputs, threads))
            for threads in sorted({1, settings.threads})
        ]
    with on_engine(job, settings) as engine:
        for form in forms:
            check_agreement(job.name, engine.results, form.results, slack=10)
        ours, *theirs = by_turns([engine, *forms], settings.seconds)
    return Times(ours, less_empty_call(min(theirs), empty_call))


def print_nodes(
    pairs: list[tuple[Node, ...]], peer: Peer, settings: Settings, empty_call: float
) -> None:
    lines = [["Node", "First input", *GROWTH_COLUMNS]]
    ratios = []
    for pair in pairs:
        times = [measure(node.job(), peer, settings, empty_call) for node in pair]
        lines.append([pair[0].title, pair[0].shape, *growth_cells(*times)])
        ratios += [each.ratio for each in times]
        ratio, worse = min(zip(ratios[-2:], pair, strict=True), key=lambda each: each[0])
        if settings.profile and ratio < 1:
            print_profile(worse.job(), settings)
    print(f"\n## Single nodes, in-process, beside ONNX Runtime\n\nThreads: {settings.threads}.")
    print_table(lines)
    print(summary(ratios), f"The peer's times are less its empty call, {duration(empty_call)}.")


def print_embeddings(peer: Peer, settings: Settings, empty_call: float) -> None:
    lines = [
        [
            "Rows",
            "Evaluate",
            "ONNX Runtime",
            "Ratio",
            "SGD step",
            "PyTorch",
            "Ratio",
            "Rest of Train",
        ]
    ]
    for rows in (100_000 * scale for scale in SCALES):
        node = Node("Gather", weight(rows, embedding.WIDTH), integers(embedding.BATCH, below=rows))
        lookup = measure(node.job(), peer, settings, empty_call)
        step, rest = embedding.measure_training(rows, peer, settings)
        lines.append([f"{rows:,}", *lookup.cells, *step.cells, duration(rest)])
    print(f"\n## An embedding table of {embedding.WIDTH} columns, {embedding.BATCH:,} rows a call")
    print_table(lines)
    print("The rest of a Train call is its time outside the steps, as in publishing the version.")


def main() -> None:
    settings, wanted = parse_arguments("operators", __doc__, profile="of the rows that we lose")
    pairs = [pair for pair in zip(*map(nodes, SCALES), strict=True) if wanted(pair[0].title)]
    with Peer() as peer:
        empty_call = measure(Node("Relu", floats(1)).job(), peer, settings).theirs
        if pairs:
            print_nodes(pairs, peer, settings, empty_call)
        if wanted("Embedding table"):
            print_embeddings(peer, settings, empty_call)


if __name__ == "__main__":
    main()
