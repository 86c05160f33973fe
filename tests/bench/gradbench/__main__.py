"""Times the derivatives of five GradBench problems, in float64, beside JAX and PyTorch."""

from functools import partial

import numpy as np

import gradwire

from ..report import duration, print_table
from ..timing import Form, Settings, sampler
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


def empty_call(side: str, peer: Peer, settings: Settings) -> float:
    prepare = partial(CALLS[side], EMPTY, *EMPTY.objectives, {"x": np.ones(1)})
    return by_turns([peer.form(EMPTY.name, prepare)], settings.seconds)[0]


def measure(
    problem: Problem, job: Job, peers: dict[str, Peer], client: gradwire.Client, settings: Settings
) -> dict[str, float]:
    """The seconds of each side's fastest form."""
    sides = [
        (side, peer.form(objective.__name__, partial(CALLS[side], problem, objective, job.inputs)))
        for side, peer in peers.items()
        for objective in problem.objectives
    ]
    sides.append(("client", through_client(job, client)))
    with on_engine(job, settings) as engine:
        for side, form in sides:
            check_agreement(f"{job.name}, against {side}", engine.results, form.results)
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
        empty = {side: empty_call(side, peer, settings) for side, peer in peers.items()}
        jobs = ((problem, problem.job(sizes)) for problem in PROBLEMS for sizes in problem.sizes)
        for problem, job in jobs:
            if not wanted(job.name):
                continue
            times = measure(problem, job, peers, server.client, settings)
            fastest = min(times[side] for side in CALLS)
            ratios.append(min(times[side] - empty[side] for side in CALLS) / times["engine"])
            in_process = [duration(times[side]) for side in ("engine", *CALLS)]
            remote = [duration(times["client"]), f"{fastest / times['client']:.2f}x"]
            lines.append([job.name, *in_process, f"{ratios[-1]:.2f}x", *remote])
            if settings.profile:
                print_profile(job, settings)

    print(f"\n## GradBench\n\nThreads: {settings.threads}.")
    print_table(lines)
    if ratios:
        print(summary(ratios))
    calls = ", ".join(f"{duration(seconds)} in {side}" for side, seconds in empty.items())
    print(f"A ratio is the faster peer's time over ours. The first is less an empty call: {calls}.")


if __name__ == "__main__":
    main()
