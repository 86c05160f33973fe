"""Fits the rates of a predator-prey model with SciPy, through an adaptive-step ODE solver.

The solver is a graph: a Scan over the observations, around a Loop of as many steps as the error
calls for, in which an If accepts or rejects each. The server differentiates through all three.
"""

# A script's annotations and operators follow ONNX's types, which mypy cannot check.
# mypy: ignore-errors

import argparse

import numpy as np
from numpy.typing import NDArray
from onnxscript import DOUBLE, graph, script
from onnxscript import opset21 as op
from scipy.integrate import solve_ivp
from scipy.optimize import OptimizeResult, least_squares

import gradwire
from gradwire.onnxscript import gw, to_model

Array = NDArray[np.float64]

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
FIRST_GUESS = np.array([1.2, 0.7, 2.5, 1.3])
START = np.array([1.0, 1.0])
TIMES = np.linspace(0, 5, 21)
TOLERANCE = 1e-7  # On the error of one step.


@script()
def slope(state: DOUBLE[2], rates: DOUBLE[4]) -> DOUBLE[2]:
    prey, predators = op.Split(state, num_outputs=2)
    birth, predation, death, growth = op.Split(rates, num_outputs=4)
    return state * op.Concat(birth - predation * predators, growth * prey - death, axis=0)


@script()
def advance(state: DOUBLE[2], rates: DOUBLE[4], span: DOUBLE) -> DOUBLE[2]:
    """Bogacki and Shampine's method, in whole numbers because a script's 2 / 9 is a float32."""
    step = op.Identity(span)
    running = span > 0
    while running:
        h = op.Min(step, span)
        k1 = slope(state, rates)
        k2 = slope(state + h * k1 / 2, rates)
        k3 = slope(state + h * k2 * 3 / 4, rates)
        proposal = state + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
        k4 = slope(proposal, rates)
        error = op.ReduceL2(h * (6 * k2 + 8 * k3 - 5 * k1 - 9 * k4) / 72, keepdims=0) / TOLERANCE
        if error <= 1:
            state = proposal
            span = span - h
        # The choice of steps is no part of the solution, so it has no derivative.
        step = gw.StopGradient(h * op.Clip(0.9 * op.Pow(error, -0.33), 0.2, 5.0))
        running = span > 0
    return state


@script()
def solve(rates: DOUBLE[4], start: DOUBLE[2], spans: DOUBLE[None]) -> DOUBLE[None, 2]:
    @graph()
    def observe(before: DOUBLE[2], span: DOUBLE):
        after = advance(before, rates, span)
        return after, op.Identity(after)

    _, states = op.Scan(start, spans, body=observe, num_scan_inputs=1)
    return states


def observations() -> Array:
    """The populations at TIMES[1:], from a solver that shares nothing with the graph."""
    birth, predation, death, growth = TRUE_RATES

    def rate_of_change(_: float, y: Array) -> Array:
        return y * [birth - predation * y[1], growth * y[0] - death]

    solution = solve_ivp(rate_of_change, TIMES[[0, -1]], START, t_eval=TIMES, rtol=1e-10, atol=0)
    return solution.y.T[1:]


def fit(client: gradwire.Client, observed: Array) -> OptimizeResult:
    client.put("lotka-volterra", to_model(solve))
    fixed = {"start": START, "spans": np.diff(TIMES)}
    with client.stream() as stream:

        def residuals(rates: Array) -> Array:
            states = stream.evaluate("lotka-volterra", {"rates": rates, **fixed})["states"]
            return (states - observed).ravel()

        def jacobian(rates: Array) -> Array:
            result = stream.jacobian("lotka-volterra", {"rates": rates, **fixed}, wrt="rates")
            return result["rates"].reshape(-1, len(rates))

        return least_squares(residuals, FIRST_GUESS, jacobian, bounds=(0, np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server-binary", default="build/bin/gradwire-server")
    with gradwire.LocalServer(parser.parse_args().server_binary) as server:
        result = fit(server.client, observations())
    print(f"{result.nfev} solutions and {result.njev} Jacobians")
    print("True rates:  ", *(f"{rate:.6f}" for rate in TRUE_RATES))
    print("Fitted rates:", *(f"{rate:.6f}" for rate in result.x))


if __name__ == "__main__":
    main()
