"""Prints the benchmark's tables, as Markdown."""

import statistics
from dataclasses import dataclass, replace

from .work import Gradient, Row

PEER_TITLES = {
    "jax": "JAX",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}


@dataclass(frozen=True)
class Score:
    """A side's best form on one row."""

    form: str
    gross: float
    net: float
    engine: float  # Our time in the same turns.
    ulps: float | None

    @property
    def ratio(self) -> float:
        return self.net / self.engine


@dataclass(frozen=True)
class Outcome:
    row: Row
    engine: Score
    peers: dict[str, Score]
    client: Score | None
    share_of_limit: float | None

    @property
    def fastest_peer(self) -> str | None:
        return min(self.peers, key=lambda peer: self.peers[peer].ratio, default=None)


def duration(seconds: float) -> str:
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def _cell(score: Score | None) -> str:
    if score is None:
        return "-"
    gross, net = duration(score.gross), duration(score.net)
    ulps = "" if score.ulps is None else f", {score.ulps:.1f} ULP"
    return gross + ("" if net == gross else f" ({net})") + ulps


def _share(outcome: Outcome) -> str:
    return "-" if outcome.share_of_limit is None else f"{outcome.share_of_limit:.0%}"


def print_table(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for line in [lines[0], ["-" * width for width in widths], *lines[1:]]:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    print()


def print_alone(outcomes: list[Outcome]) -> None:
    print_table(
        [
            ["Work", "Gradwire", "Of the limit"],
            *([o.row.name, _cell(o.engine), _share(o)] for o in outcomes),
        ]
    )


def print_beside_peers(outcomes: list[Outcome], peers: list[str]) -> None:
    titles = [PEER_TITLES[peer] for peer in peers]
    lines = [["Work", "Gradwire", *titles, "Fastest peer", "Ratio", "Target", "Of the limit"]]
    ratios = []
    for outcome in outcomes:
        row, ours, versus = outcome.row, outcome.engine, ["-"] * 3
        if fastest := outcome.fastest_peer:
            best = outcome.peers[fastest]
            ours = replace(ours, gross=best.engine, net=best.engine)
            ratios.append(ratio := best.ratio)
            verdict = "met" if ratio >= row.target else "missed" if ratio >= 1 else "SLOWER"
            versus = [
                f"{PEER_TITLES[fastest]}, {best.form}",
                f"{ratio:.2f}x",
                f"{row.target:g}x {verdict}",
            ]
        cells = [_cell(outcome.peers.get(peer)) for peer in peers]
        lines.append([row.name, _cell(ours), *cells, *versus, _share(outcome)])
    print_table(lines)

    if ratios:
        mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
        print(f"Geometric mean: {mean:.2f}x. Rows under 1x: {slower} of {len(ratios)}.")
    print(
        "In brackets is a peer's time less its empty call. The ratio is that over our whole time,"
        " taken by turns with the fastest peer."
    )
    for row in (outcome.row for outcome in outcomes):
        if isinstance(row.task, Gradient) and not row.task.value:
            print(f"{row.name}: Gradwire returns the value too; the peers, only the gradient.")


def print_through_client(outcomes: list[Outcome]) -> None:
    lines = [["Work", "Through gRPC", "Engine alone", "Fastest peer, in-process", "Ratio"]]
    for outcome in outcomes:
        client, versus = outcome.client, ["-"] * 2
        if outcome.peers:
            # At the machine's speed while the client was timed.
            peer = client.engine * min(s.gross / s.engine for s in outcome.peers.values())
            versus = [duration(peer), f"{peer / client.gross:.2f}x"]
        lines.append([outcome.row.name, duration(client.gross), duration(client.engine), *versus])
    print_table(lines)
    print("Nothing is subtracted. A Train call sends an epoch's data and publishes a version.")


def print_wire(calls: dict[str, dict[str, float]]) -> None:
    lines = [
        ["Call", "p50 alone", "Over empty", "On a stream", "Calls/s, 64 in flight", "Of empty"]
    ]
    empty = calls["empty"]
    for name, call in calls.items():
        latency, rate = call["p50_us"], call["calls_per_second"]
        alone = [duration(latency / 1e6), f"{latency / empty['p50_us']:.2f}x"]
        on_stream = duration(call["stream_p50_us"] / 1e6) if "stream_p50_us" in call else "-"
        together = [f"{rate:,.0f}", f"{rate / empty['calls_per_second']:.0%}"]
        lines.append([name.capitalize(), *alone, on_stream, *together])
    print_table(lines)
    print(
        "Targets: p50 within 1.15x of the empty server's, and at least 75% of its calls a second."
    )


def print_batching(models: dict[str, dict[str, float]]) -> None:
    lines = [["Calls a second", *next(iter(models.values()))]]
    lines += [[name, *(f"{n:,.0f}" for n in each.values())] for name, each in models.items()]
    print_table(lines)


def print_ranks(steps: dict[str, tuple[float, float]]) -> None:
    lines = [["Work", "One process", "Two ranks", "Speed-up"]]
    for name, (alone, ranked) in steps.items():
        lines.append([name, duration(alone), duration(ranked), f"{alone / ranked:.2f}x"])
    print_table(lines)


def print_durable(rates: dict[str, float], latencies: dict[str, dict[str, float]]) -> None:
    print_table(
        [["Durable Adam steps of 32 rows, from Python", "A second"]]
        + [[name, f"{rate:,.0f}"] for name, rate in rates.items()]
    )
    lines = [["Evaluate, beside", "p50", "p99", "p99 over idle"]]
    for name, call in latencies.items():
        over_idle = call["p99_us"] / latencies["Nothing"]["p99_us"]
        times = [duration(call[key] / 1e6) for key in ("p50_us", "p99_us")]
        lines.append([name, *times, f"{over_idle:.2f}x"])
    print_table(lines)
    print("Target: a p99 within 3x of the idle server's.")


def print_plugin(*, through_server: float, direct: float) -> None:
    times = [duration(through_server), duration(direct), f"{through_server / direct:.2f}x"]
    print_table(
        [
            ["Work", "From the Python client", "OpenVINO directly", "Over direct"],
            ["Evaluate ResNet-18", *times],
        ]
    )
    print("Target: within 1.15x.")
