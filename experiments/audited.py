"""The problems on which labels are audited, each with starts of the wrong sign and size among its own."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd

import landscape as ls

ROWS = 24


class Case(NamedTuple):
    problem: ls.Problem
    rate: float
    """For plain descent and momentum."""
    box: float = 0.0
    """Half the side of the square that holds a surface's starts. A curve's lie around its answer."""
    has_kinks: bool = False

    def starts(self, count: int, seed: int) -> pd.DataFrame:
        rng, answer = np.random.default_rng(seed), self.problem.vector
        shape = (count, len(answer))
        if self.box:
            values = rng.uniform(-self.box, self.box, shape) * rng.choice([1, 1, 1, 3], (count, 1))
        else:
            values = answer * rng.choice([1, 1, 1, -1], shape) * 10 ** rng.normal(0, 0.45, shape)
        return pd.DataFrame(values, columns=list(self.problem.start))


def _curve(model, span, rate=0.01, has_kinks=False, **answer):
    x = np.linspace(*span, ROWS)
    clean = np.asarray(model(x, **answer), float)
    y = clean + 0.03 * clean.std() * np.random.default_rng(0).normal(size=ROWS)
    return Case(ls.curve(model, x, y, answer), rate, has_kinks=has_kinks)


def _surface(function, box, rate=0.01, has_kinks=False):
    return Case(ls.Problem(lambda p, _: function(p[0], p[1]), np.zeros(2)), rate, box, has_kinks)


def _ackley(u, v):
    ripples = (jnp.cos(2 * np.pi * u) + jnp.cos(2 * np.pi * v)) / 2
    return 20 + np.e - 20 * jnp.exp(-0.2 * jnp.sqrt((u * u + v * v) / 2)) - jnp.exp(ripples)


def _beale(u, v):
    return (1.5 - u + u * v) ** 2 + (2.25 - u + u * v**2) ** 2 + (2.625 - u + u * v**3) ** 2


def _least_deviations():
    x = np.linspace(-2, 2, ROWS - 1)
    y = 0.7 * x + 0.4 + 0.2 * np.random.default_rng(0).standard_t(2, len(x))
    problem = ls.Problem(lambda p, rows: jnp.abs(p[0] * rows[0] + p[1] - rows[1]).mean(), np.zeros(2), (x, y))
    return Case(problem, 0.01, 2, has_kinks=True)


def cases() -> dict[str, Case]:
    return {
        "sinusoid": _curve(lambda x, a, b, c, d: a * jnp.sin(b * x + c) + d, (-6, 6), a=1, b=1, c=0.4, d=0.2),
        "saturation": _curve(lambda x, v, k: v * x / (k + x), (0.2, 8), v=2, k=1.5),
        "Gaussian peak": _curve(lambda x, h, m, w: h * jnp.exp(-(((x - m) / w) ** 2)), (0, 6), h=2, m=3, w=0.8),
        "Lorentzian": _curve(lambda x, h, m, w: h / (1 + ((x - m) / w) ** 2), (0, 6), h=2, m=2, w=0.7),
        "logistic": _curve(lambda x, a, c, d: a / (1 + jnp.exp(c - d * x)), (0, 6), a=2, c=5, d=2),
        "decay": _curve(lambda x, a, tau, k: a * jnp.exp(-x / tau) + k, (0, 6), a=2, tau=1.5, k=0.5),
        "two decays": _curve(
            lambda x, a, s, b, t: a * jnp.exp(-s * x) + b * jnp.exp(-t * x), (0, 4), a=2, s=3, b=1, t=0.4
        ),
        "damped cosine": _curve(lambda x, a, k, b: a * jnp.exp(-k * x) * jnp.cos(b * x), (0, 5), a=1.5, k=0.4, b=2),
        "power law": _curve(lambda x, a, n, k: a * x**n + k, (0.2, 2), a=1.2, n=0.6, k=0.5),
        "product": _curve(lambda x, a, b, k: a * b * x + k, (-2, 2), a=1.5, b=0.8, k=0.5),
        "hinge": _curve(lambda x, a, b, c: a + b * jnp.maximum(x - c, 0), (0, 4), has_kinks=True, a=1, b=1, c=2),
        "two neurons": _curve(
            lambda x, a, u, b, v: a * jnp.tanh(u * x) + b * jnp.tanh(v * x - 1), (-3, 3), a=1, u=2, b=-0.7, v=0.8
        ),
        "least deviations": _least_deviations(),
        "Himmelblau": _surface(lambda u, v: ((u * u + v - 11) ** 2 + (u + v * v - 7) ** 2) / 4, 4),
        "Beale": _surface(lambda u, v: _beale(u, v) / 2, 1.8),
        "Rosenbrock": _surface(lambda u, v: ((1 - u) ** 2 + 100 * (v - u * u) ** 2) / 20, 1.5),
        "Ackley": _surface(lambda u, v: _ackley(u, v) / 10, 1.2, has_kinks=True),
        "flat bottom": _surface(lambda u, v: (u - 0.3) ** 6 + (v - 0.2) ** 2, 1.5),
        "two rings": _surface(lambda u, v: jnp.tanh(((u * u + v * v - 1) * (u * u + v * v - 4)) ** 2 / 8), 1.8),
        "raised wells": _surface(lambda u, v: 1e4 + (u * u - 1) ** 2 + 0.2 * u + 3 * v * v, 1.5),
    }
