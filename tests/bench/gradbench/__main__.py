"""Times the derivatives of five GradBench problems, in float64, beside JAX and PyTorch."""

from functools import partial

import numpy as np

import gradwire

from ..report import duration, print_table
from ..timing import Form, Settings, less_empty_call, sampler
from ..turns import (
    Job,
    Peer,
    by_turns,
    check_agreement,
    local_server,
    on_engine,
    parse_arguments,
    print_profile,
    summary,
)
from .peers import jax_call, torch_call
from .problems import EMPTY, PROBLEMS, Problem

CALLS = {"JAX": jax_call, "PyTorch": torch_call}


def through_client(job: Job, client: gradwire.Client) -> Form:
    client.put("m", job.model)
    if job.wrt:
        call = partial(client.gradient, "m", job.inputs, wrt=job.wrt)
    else:
        call = partial(client.evaluate, "m", job.inputs)
    return Form("Through gRPC", dict(call()), sampler(call))


def empty_call(side: str, peer: Peer) -> Form:
    return peer.form(EMPTY.name, partial(CALLS[side], EMPTY, *EMPTY.objectives, {"x": np.ones(1)}))


def measure(
    problem: Problem, job: Job, peers: dict[str, Peer], client: gradwire.Client, settings: Settings
) -> dict[str, float]:
    """The seconds of each side's fastest form, and of each peer's empty call in the same turns."""
    sides = [
        (side, peer.form(objective.__name__, partial(CALLS[side], problem, objective, job.inputs)))
        for side, peer in peers.items()
        for objective in problem.objectives
    ]
    sides.append(("client", through_client(job, client)))
    with on_engine(job, settings) as engine:
        for side, form in sides:
            check_agreement(f"{job.name}, against {side}", engine.results, form.results)
        sides += [(f"{side}, empty", empty_call(side, peer)) for side, peer in peers.items()]
        ours, *others = by_turns([engine, *(form for _, form in sides)], settings.seconds)
    times = {"engine": ours}
    for (side, _), seconds in zip(sides, others, strict=True):
        times[side] = min(seconds, times.get(side, seconds))
    return times


def main() -> None:
    settings, wanted = parse_arguments("gradbench", __doc__, profile="of each row")
    lines = [["Problem", "Gradwire", *CALLS, "Ratio", "Through gRPC", "Its ratio"]]
    ratios = []
    with Peer() as jax, Peer() as torch, local_server(settings) as server:
        peers = dict(zip(CALLS, (jax, torch), strict=True))
        jobs = ((problem, problem.job(sizes)) for problem in PROBLEMS for sizes in problem.sizes)
        for problem, job in jobs:
            if not wanted(job.name):
                continue
            times = measure(problem, job, peers, server.client, settings)
            fastest = min(times[side] for side in CALLS)
            net = min(less_empty_call(times[side], times[f"{side}, empty"]) for side in CALLS)
            ratios.append(net / times["engine"])
            in_process = [duration(times[side]) for side in ("engine", *CALLS)]
            remote = [duration(times["client"]), f"{fastest / times['client']:.2f}x"]
            lines.append([job.name, *in_process, f"{ratios[-1]:.2f}x", *remote])
            if settings.profile:
                print_profile(job, settings)

    print(f"\n## GradBench\n\nThreads: {settings.threads}.")
    print_table(lines)
    if ratios:
        print(summary(ratios))
    print("A ratio is the faster peer's time over ours. The first is less its empty call.")


if __name__ == "__main__":
    main()
