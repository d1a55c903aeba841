"""One job's times in this process, as JSON. `own_models.py` runs it with this release and with an earlier one."""

import json
import sys
import time

import jax.numpy as jnp
import numpy as np

import landscape as ls

MOMENTUM = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)


def ringing(rows: int, formula: str = "a*exp(-k*x)*cos(b*x + c)") -> ls.Problem:
    x = np.linspace(0, 10, rows)
    return ls.curve(formula, x, np.exp(-0.05 * x) * np.cos(1.5 * x), {"c": 0, "k": 0.05})


def loss(p: dict, data: tuple) -> jnp.ndarray:
    x, y = data
    return jnp.mean(jnp.log1p((p["a"] * jnp.sin(p["b"] * x) / (1 + (p["k"] * x) ** 2) - y) ** 2))


def function(rows: int) -> ls.Problem:
    x = np.linspace(0, 10, rows)
    return ls.Problem(loss, {"a": 1.0, "b": 1.0, "k": 0.1}, (x, np.sin(1.5 * x) / (1 + 0.01 * x**2)))


def mapped(problem: ls.Problem, side: int) -> tuple[float, list[float]]:
    """The seconds, and for each start the loss of its minimum, or minus its status."""
    began = time.perf_counter()
    result = ls.basins(
        problem, {"a": np.linspace(0.1, 2, side), "b": np.linspace(0.05, 3, side)}, MOMENTUM, progress=False
    )
    seconds, outcomes = (
        time.perf_counter() - began,
        np.append(result.minimum_loss, 0)[result.basin] - result.status.values,
    )
    return seconds, outcomes.ravel().tolist()


def main(job: str, side: int) -> dict:
    if job == "new formula":
        mapped(ringing(100, "a*cos(b*x + c) + k*x"), 16)  # which pays for what any first call does
        first, *warm, (other_rows, _) = (mapped(ringing(rows), 16) for rows in (100, 100, 100, 100, 99))
        least = min(seconds for seconds, _ in warm)
        return {"seconds": first[0] - least, "outcomes": first[1], "other rows": max(other_rows - least, 0)}
    problem = {"formula": ringing, "function": function, "sinusoid": lambda _: ls.sinusoid()}[job](100)
    seconds, outcomes = min([mapped(problem, side) for _ in range(3)][1:])
    return {"seconds": seconds, "outcomes": outcomes}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]))))
