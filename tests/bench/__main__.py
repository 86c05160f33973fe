"""Times Gradwire beside its peers, and fails if their results differ from ours."""

import argparse
import os
import re
import sys
from contextlib import closing
from importlib import metadata
from pathlib import Path

from . import report
from .accuracy import disagreement, swish_ulps
from .batching_section import measure_batching
from .durable_section import measure_durable
from .plugin_section import measure_plugin
from .ranks_section import measure_ranks
from .rows import NETWORKS, TARGETS, draw_rows
from .sides import engine
from .timing import Settings, Timing, measure, measure_alone
from .wire_section import measure_wire
from .work import Row


def parse_arguments() -> argparse.Namespace:
    cpus = len(os.sched_getaffinity(0))
    peers = list(report.PEER_TITLES)
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("--bin", type=Path, default=Path("build/bin"), help="where the built programs are")
    add("--rows", default="", metavar="REGEX", help="only the rows whose names match, in any case")
    add("--peers", nargs="+", choices=peers, default=peers, help="only these peers")
    add("--no-server", action="store_true", help="leave out the sections that go through gRPC")
    add("--alone", action="store_true", help="the engine alone: no peers and no server")
    add("--profile", action="store_true", help="print where the engine's time goes in each row")
    add("--wide", type=int, nargs="?", const=24, metavar="ROWS", help="drawn rows (24) instead")
    add("--networks", action="store_true", help="other networks instead, beside the ONNX peers")
    add("--seed", type=int, default=0, help="of the drawn rows")
    add("--seconds", type=float, default=2, help="to time each form of each side for (2)")
    add("--threads", type=int, choices=range(1, cpus + 1), default=cpus, metavar="N", help="(all)")
    arguments = parser.parse_args()

    rows = draw_rows(arguments.wide, arguments.seed) if arguments.wide else TARGETS
    if arguments.networks:
        rows, arguments.peers = NETWORKS, ["onnxruntime", "openvino"]
    pattern = arguments.rows
    arguments.rows = [row for row in rows if re.search(pattern, row.name, re.IGNORECASE)]
    if not arguments.rows:
        parser.error(f"'{pattern}' matches none of:\n" + "\n".join(row.name for row in rows))
    if arguments.alone:
        arguments.peers, arguments.no_server = [], True
    return arguments


def run_row(
    row: Row, sides: list[str], settings: Settings, disagreements: list[str]
) -> report.Outcome:
    def score(side: str, timings: list[Timing]) -> report.Score:
        for timing in timings:
            times = f"{report.duration(timing.gross)}, {timing.ratio:.2f}x"
            print(f"  {side}, {timing.form}: {times}", file=sys.stderr)
        best = min(timings, key=lambda timing: timing.ratio)
        ulps = swish_ulps(row, best.results)
        return report.Score(best.form, best.gross, best.net, best.engine, ulps)

    print(row.name, file=sys.stderr)
    scores = {}
    with closing(engine.forms(row, settings)) as forms:
        ours = next(forms)
        alone = score("engine", [measure_alone(ours, settings)])
        for side in sides:
            timings = measure(side, row, ours, settings, peer=side in report.PEER_TITLES)
            if timings:
                scores[side] = score(side, timings)
            for timing in timings:
                if how := disagreement(row, ours.results, timing.results):
                    disagreements.append(f"{row.name}: against {side} ({timing.form}), {how}")
        limits = measure("limit", row, ours, settings, peer=False)
    client = scores.pop("client", None)
    return report.Outcome(row, alone, scores, client, limits[0].ratio if limits else None)


def main() -> None:
    arguments = parse_arguments()
    settings = Settings(
        arguments.bin.resolve(), arguments.threads, arguments.seconds, arguments.profile
    )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: settings.threads])
    sides = arguments.peers + ([] if arguments.no_server else ["client"])
    disagreements: list[str] = []
    outcomes = [run_row(row, sides, settings, disagreements) for row in arguments.rows]

    versions = [f"{report.PEER_TITLES[p]} {metadata.version(p)}" for p in arguments.peers]
    setting = [f"{settings.threads} threads", outcomes[0].engine.form, *versions]
    print(f"\n## The engine, in-process\n\nMedians; {', '.join(setting)}.")
    if arguments.peers:
        report.print_beside_peers(outcomes, arguments.peers)
    else:
        report.print_alone(outcomes)
    if not arguments.no_server:
        print("\n## The same work from the Python client")
        report.print_through_client(outcomes)
        print("\n## The wire: MLP 32-64-64-10, batch 1, from a C++ client", flush=True)
        report.print_wire(measure_wire(settings))
        print("\n## Batching: one row a call, from a C++ client", flush=True)
        report.print_batching(measure_batching(settings))
        if (settings.bin / "gradwire-server-mpi").exists() and settings.threads > 1:
            print("\n## Training on two ranks", flush=True)
            report.print_ranks(measure_ranks(settings))
        print("\n## Training while serving: the same MLP", flush=True)
        durable = measure_durable(settings)
        report.print_durable(durable.rates, durable.latencies)
        if "openvino" in arguments.peers:
            print("\n## The openvino plugin, on OpenVINO's CPU device", flush=True)
            plugin = measure_plugin(settings)
            report.print_plugin(through_server=plugin.engine, direct=plugin.gross)
    if disagreements:
        sys.exit("\nRESULTS DIFFER\n" + "\n".join(disagreements))


if __name__ == "__main__":
    main()
