"""Small surfaces over (x, y), each of which shows one thing about an optimiser, and a cluster of atoms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from landscape.problems.problem import Problem

Params = Mapping[str, jax.Array]


def _quadratic(p: Params, _: None) -> jax.Array:
    return (p["x"] ** 2 + p["k"] * p["y"] ** 2) / 2


def _rosenbrock(p: Params, _: None) -> jax.Array:
    return (1 - p["x"]) ** 2 + 100 * (p["y"] - p["x"] ** 2) ** 2


def _himmelblau(p: Params, _: None) -> jax.Array:
    return (p["x"] ** 2 + p["y"] - 11) ** 2 + (p["x"] + p["y"] ** 2 - 7) ** 2


def _saddle(p: Params, _: None) -> jax.Array:
    return p["x"] ** 2 / 2 + (p["y"] ** 2 - 1) ** 2 / 4


def _wells(p: Params, _: None) -> jax.Array:
    sharp = 1.5 * jnp.exp(-((p["x"] + 1) ** 2 + p["y"] ** 2) / (2 * 0.2**2))
    wide = jnp.exp(-((p["x"] - 1) ** 2 + p["y"] ** 2) / 2)
    return (p["x"] ** 2 + p["y"] ** 2) / 10 - sharp - wide  # the bowl leaves no plateau around them


def _muller_brown(p: Params, _: None) -> jax.Array:
    x, y = p["x"] - np.array([1, 0, -0.5, -1]), p["y"] - np.array([0, 0.5, 1.5, 1])
    xx, xy, yy = np.array([[-1, -1, -6.5, 0.7], [0, 0, 11, 0.6], [-10, -10, -6.5, 0.7]])
    return (jnp.exp(xx * x**2 + xy * x * y + yy * y**2) * np.array([-200.0, -100, -170, 15])).sum()


def _rastrigin(p: Params, _: None) -> jax.Array:
    return 20 + p["x"] ** 2 + p["y"] ** 2 - 10 * (jnp.cos(2 * np.pi * p["x"]) + jnp.cos(2 * np.pi * p["y"]))


def _ackley(p: Params, _: None) -> jax.Array:
    square = (p["x"] ** 2 + p["y"] ** 2) / 2
    radius = jnp.where(square > 0, jnp.sqrt(jnp.where(square > 0, square, 1)), 0)  # with no NaN for the tip's slope
    ripple = (jnp.cos(2 * np.pi * p["x"]) + jnp.cos(2 * np.pi * p["y"])) / 2
    return 20 * (1 - jnp.exp(-0.2 * radius)) + jnp.e - jnp.exp(ripple)


def _beale(p: Params, _: None) -> jax.Array:
    x, y = p["x"], p["y"]
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def _lennard_jones(p: Params, _: None) -> jax.Array:
    first, second = np.triu_indices(len(p["atoms"]), 1)
    attraction = ((p["atoms"][first] - p["atoms"][second]) ** 2).sum(axis=1) ** -3
    return 4 * (attraction**2 - attraction).sum()


def _seven_atoms() -> Problem:
    """They start on all but one corner of a cube, each within a box that keeps it clear of the others."""
    corners = 1.3 * np.indices((2, 2, 2)).reshape(3, -1).T[:7] - 0.65
    cluster = Problem(_lennard_jones, {"atoms": corners}, name="seven Lennard-Jones atoms")
    return replace(cluster, ranges={name: (at - 0.2, at + 0.2) for name, at in cluster.start.items()})


def _box(x: float, y: tuple[float, float]) -> dict[str, tuple[float, float]]:
    return {"y": y, "x": (-x, x)}


# Each is made only when it is asked for, since tracing them all would slow every command.
SURFACES: dict[str, Callable[[], Problem]] = {
    "quadratic": partial(
        Problem,
        _quadratic,
        {"x": -4, "y": 1, "k": 50},
        name="(x² + k·y²)/2",
        fixed=frozenset("k"),
        ranges=_box(5, (-1.5, 1.5)),
    ),
    "rosenbrock": partial(
        Problem, _rosenbrock, {"x": -1.2, "y": 1}, name="Rosenbrock's valley", ranges=_box(2, (-1, 3))
    ),
    "himmelblau": partial(
        Problem, _himmelblau, {"x": 0, "y": 0}, name="Himmelblau's function", ranges=_box(5, (-5, 5))
    ),
    "saddle": partial(Problem, _saddle, {"x": -1.5, "y": 1e-3}, name="x²/2 + (y² − 1)²/4", ranges=_box(2, (-1.6, 1.6))),
    "wells": partial(
        Problem, _wells, {"x": -1.6, "y": 0.2}, name="a sharp well beside a wide one", ranges=_box(3, (-2, 2))
    ),
    "muller-brown": partial(
        Problem,
        _muller_brown,
        {"x": 0, "y": 1},
        name="the Müller–Brown potential",
        ranges={"y": (-0.5, 2), "x": (-1.5, 1.2)},
    ),
    "rastrigin": partial(
        Problem, _rastrigin, {"x": 3.2, "y": -2.3}, name="Rastrigin's function", ranges=_box(5.12, (-5.12, 5.12))
    ),
    "ackley": partial(Problem, _ackley, {"x": 3.2, "y": -2.3}, name="Ackley's function", ranges=_box(5, (-5, 5))),
    "beale": partial(Problem, _beale, {"x": 1, "y": 1.5}, name="Beale's function", ranges=_box(4.5, (-4.5, 4.5))),
    "lennard-jones": _seven_atoms,
}
