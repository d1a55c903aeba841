"""Families of fitting problems, each drawn with random parameters, units and noise.

A family gives its model twice: for landscape, and in NumPy for SciPy. It is drawn with x from 0 to 1 and y near 1. Each
parameter comes with the powers of x's and y's units in its own.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import voigt_profile

PURE, LIKE_X, RATE, LIKE_Y, SLOPE, AREA = (0, 0), (1, 0), (-1, 0), (0, 1), (-1, 1), (1, 1)
TURN = 2 * np.pi


class Family(NamedTuple):
    model: str | Callable[..., Any]
    plain: Callable[..., np.ndarray]
    spans: dict[str, tuple[float, float, tuple[int, int]]]
    """Each is drawn evenly, or by equal factors if it spans more than tenfold."""
    rows: tuple[int, int] = (40, 200)
    spacing: str = "even"
    loss: str = "squares"


class Drawn(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    truth: dict[str, float]


def orbit(x: Any, period: Any, size: Any, eccentricity: Any, angle: Any, epoch: Any, drift: Any, xp: Any = jnp) -> Any:
    """A star's speed along the line of sight, with Kepler's equation solved by Newton's method."""
    mean = TURN * (x - epoch) / period
    anomaly = mean + eccentricity * xp.sin(mean)
    for _ in range(6):
        anomaly -= (anomaly - eccentricity * xp.sin(anomaly) - mean) / (1 - eccentricity * xp.cos(anomaly))
    across = xp.sqrt(1 - eccentricity**2) * xp.sin(anomaly)
    along, distance = xp.cos(anomaly) - eccentricity, 1 - eccentricity * xp.cos(anomaly)
    return drift + size * ((along * xp.cos(angle) - across * xp.sin(angle)) / distance + eccentricity * xp.cos(angle))


def pulse(x: Any, height: Any, onset: Any, rise: Any, fall: Any, base: Any, xp: Any = jnp) -> Any:
    since = xp.maximum(x - onset, 0)
    return base + height * (1 - xp.exp(-since / rise)) * xp.exp(-since / fall)


def _peaks(count: int, shape: str) -> tuple[str, dict[str, Any]]:
    terms = [f"a{k}*" + shape.replace("U", f"((x - m{k})/w{k})") for k in range(count)]
    spans = {}
    for k in range(count):
        middle = (k + 0.5) / count
        spans |= {
            f"a{k}": (0.3, 1, LIKE_Y),
            f"m{k}": (middle - 0.12, middle + 0.12, LIKE_X),
            f"w{k}": (0.02, 0.07, LIKE_X),
        }
    return " + ".join([*terms, "c + s*x"]), spans | {"c": (0, 0.5, LIKE_Y), "s": (-0.2, 0.2, SLOPE)}


def _sum_of(shape: Callable[[np.ndarray], np.ndarray]) -> Callable[..., np.ndarray]:
    return lambda x, *p: p[-2] + p[-1] * x + sum(a * shape((x - m) / w) for a, m, w in np.reshape(p[:-2], (-1, 3)))


_SIZE, _BASE, _PHASE = (0.5, 2, LIKE_Y), (-1, 1, LIKE_Y), (-3, 3, PURE)
_GAUSSIANS, _LORENTZIANS = _peaks(2, "exp(-U^2/2)"), _peaks(3, "1/(1 + U^2)")
FAMILIES = {
    "two decays": Family(
        "a*exp(-x/s) + b*exp(-x/t) + c",
        lambda x, a, s, b, t, c: a * np.exp(-x / s) + b * np.exp(-x / t) + c,
        {"a": _SIZE, "s": (0.02, 0.05, LIKE_X), "b": _SIZE, "t": (0.2, 0.4, LIKE_X), "c": _BASE},
    ),
    "stretched decay": Family(
        "a*exp(-(x/t)^n) + c",
        lambda x, a, t, n, c: a * np.exp(-((x / t) ** n)) + c,
        {"a": _SIZE, "t": (0.03, 0.4, LIKE_X), "n": (0.5, 2.5, PURE), "c": _BASE},
    ),
    "dose and response": Family(
        "b + (t - b)/(1 + (e/x)^h)",
        lambda x, b, t, e, h: b + (t - b) / (1 + (e / x) ** h),
        {"b": (-0.3, 0.3, LIKE_Y), "t": (1, 2, LIKE_Y), "e": (1e-3, 0.1, LIKE_X), "h": (0.6, 3, PURE)},
        (12, 60),
        "log",
    ),
    "two Gaussians": Family(_GAUSSIANS[0], _sum_of(lambda u: np.exp(-(u**2) / 2)), _GAUSSIANS[1], (100, 300)),
    "three Lorentzians": Family(_LORENTZIANS[0], _sum_of(lambda u: 1 / (1 + u**2)), _LORENTZIANS[1], (150, 300)),
    "a Voigt line": Family(
        "a*voigt(x - m, s, g) + c",
        lambda x, a, m, s, g, c: a * voigt_profile(x - m, abs(s), abs(g)) + c,
        {
            "a": (0.1, 0.3, AREA),
            "m": (0.2, 0.8, LIKE_X),
            "s": (0.02, 0.05, LIKE_X),
            "g": (0.02, 0.05, LIKE_X),
            "c": _BASE,
        },
    ),
    "a broken line": Family(
        "where(x < k, c + a*(x - k), c + b*(x - k))",
        lambda x, k, c, a, b: c + np.where(x < k, a, b) * (x - k),
        {"k": (0.2, 0.8, LIKE_X), "c": _BASE, "a": (1, 3, SLOPE), "b": (-3, 0, SLOPE)},
    ),
    "ringing": Family(
        "a*exp(-x/t)*cos(w*x + p) + c",
        lambda x, a, t, w, p, c: a * np.exp(-x / t) * np.cos(w * x + p) + c,
        {"a": _SIZE, "t": (0.1, 1, LIKE_X), "w": (15, 200, RATE), "p": _PHASE, "c": _BASE},
        (150, 400),
    ),
    "two uneven waves": Family(
        "a*sin(u*x + p) + b*sin(v*x + q) + c",
        lambda x, a, u, p, b, v, q, c: a * np.sin(u * x + p) + b * np.sin(v * x + q) + c,
        {"a": _SIZE, "u": (20, 400, RATE), "p": _PHASE, "b": _SIZE, "v": (20, 400, RATE), "q": _PHASE, "c": _BASE},
        (60, 150),
        "random",
    ),
    "a chirp": Family(
        "a*sin(k*x^2 + w*x + p) + c",
        lambda x, a, k, w, p, c: a * np.sin(k * x**2 + w * x + p) + c,
        {"a": _SIZE, "k": (30, 250, (-2, 0)), "w": (10, 150, RATE), "p": _PHASE, "c": _BASE},
        (500, 900),
    ),
    "a complex echo": Family(
        "a*exp(1j*(w*x + p) - x/t)",
        lambda x, a, w, p, t: a * np.exp(1j * (w * x + p) - x / t),
        {"a": _SIZE, "w": (-250, 250, RATE), "p": _PHASE, "t": (0.15, 1, LIKE_X)},
        (150, 300),
    ),
    "an impedance": Family(
        "r + q/(1 + (1j*x*t)^n)",
        lambda x, r, q, t, n: r + q / (1 + (1j * x * t) ** n),
        {"r": (0.05, 0.5, LIKE_Y), "q": _SIZE, "t": (10, 1000, RATE), "n": (0.6, 1, PURE)},
        (30, 60),
        "log",
    ),
    "a peak of counts": Family(
        "a*exp(-((x - m)/w)^2/2) + c",
        lambda x, a, m, w, c: a * np.exp(-(((x - m) / w) ** 2) / 2) + c,
        {"a": (6, 300, PURE), "m": (0.2, 0.8, LIKE_X), "w": (0.02, 0.08, LIKE_X), "c": (0.3, 5, PURE)},
        (80, 200),
        loss="poisson",
    ),
    "a pulse, as a function": Family(
        pulse,
        lambda x, *p: pulse(x, *p, xp=np),
        {
            "height": _SIZE,
            "onset": (0.1, 0.5, LIKE_X),
            "rise": (0.02, 0.05, LIKE_X),
            "fall": (0.1, 0.3, LIKE_X),
            "base": _BASE,
        },
        (200, 200),
    ),
    "an orbit, as a function": Family(
        orbit,
        lambda x, *p: orbit(x, *p, xp=np),
        {"period": (0.01, 0.4, LIKE_X), "size": _SIZE, "eccentricity": (0.1, 0.6, PURE), "angle": _PHASE}
        | {"epoch": (0, 0.5, LIKE_X), "drift": _BASE},
        (80, 80),
        "random",
    ),
}


def drawn(family: Family, rng: np.random.Generator) -> Drawn:
    """Units are from 1e-6 to 1e6, and the noise from 0.3% to 10% of the signal's deviation."""
    (x_unit, y_unit), rows = 10 ** rng.uniform(-6, 6, 2), rng.integers(*family.rows, endpoint=True)
    places = {"even": np.linspace(0, 1, rows), "log": np.geomspace(1e-4, 1, rows), "random": np.sort(rng.random(rows))}
    x, truth = x_unit * places[family.spacing], {}
    for name, (low, high, (of_x, of_y)) in family.spans.items():
        value = np.exp(rng.uniform(np.log(low), np.log(high))) if high > 10 * low > 0 else rng.uniform(low, high)
        truth[name] = value * x_unit**of_x * y_unit**of_y
    clean = family.plain(x, *truth.values())
    if family.loss == "poisson":
        return Drawn(x, rng.poisson(clean).astype(float), truth)
    noise = rng.normal(size=(2, rows)) * np.std(clean) * 10 ** rng.uniform(-2.5, -1)
    return Drawn(x, clean + noise[0] + (1j * noise[1] if np.iscomplexobj(clean) else 0), truth)
