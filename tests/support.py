"""Independent answers, and problems that several tests use."""

import json
from collections.abc import Mapping
from functools import cache

import numpy as np
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg

import landscape as ls
from landscape.backends.devices import NATIVE

X = 0.2 * np.arange(-50, 50)
Y = np.sin(X)
MOMENTUM = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000)

# From a separate float64 program: a, b, c, d, loss and the greatest curvature.
SINUSOID_MINIMA = np.array(
    [
        [1, 1, 0, 0, 0, 38.030],
        [0.222671, 0.515473, 3.094846, 0.009273, 0.45084750, 3.683],
        [0.190568, 1.465181, -3.118912, 0.004037, 0.45877359, 3.306],
        [0.111122, 1.800411, 0.060286, 0.004885, 0.47110916, 2.000],
        [0.079078, 2.127335, -3.041481, 0.005163, 0.47425219, 2.000],
        [0.061789, 2.450690, 0.140265, 0.005284, 0.47550530, 2.000],
        [0.050982, 2.771966, -2.961539, 0.005345, 0.47613066, 2.000],
        [0.043583, 3.091858, 0.219219, 0.005379, 0.47648864, 2.000],
        [0.038197, 3.410762, -2.883895, 0.005399, 0.47671347, 2.000],
    ]
)


def sinusoid_gradient(w, x=X, y=Y):
    """By hand, for parameters along the last axis."""
    a, b, c, d = np.moveaxis(w, -1, 0)[..., None]
    sine, cosine = np.sin(b * x + c), np.cos(b * x + c)
    twice = 2 * (a * sine + d - y)
    return np.stack([twice * sine, twice * a * cosine * x, twice * a * cosine, twice], axis=-1).mean(axis=-2)


def heavy_ball(w, rate, momentum, steps, batches=None, x=X, y=Y):
    w, velocity = np.array(w, float), 0.0
    for step in range(steps):
        rows = slice(None) if batches is None else batches[step]
        velocity = momentum * velocity + sinusoid_gradient(w, x[rows], y[rows])
        w = w - (rate(step) if callable(rate) else rate) * velocity
    return w


def surface(function, u=1.0, v=1.0):
    return ls.Problem(lambda p, _: function(p["u"], p["v"]), {"u": u, "v": v})


def square(half_width, count):
    return {"u": np.linspace(-half_width, half_width, count), "v": np.linspace(-half_width, half_width, count)}


def himmelblau(u, v):
    return (u * u + v - 11) ** 2 + (u + v * v - 7) ** 2


def statuses(result):
    return {status.label: count for status in ls.Status if (count := int((result.status == status).sum()))}


def reached(result, name):
    """A parameter of the minimum that each run reached, or NaN."""
    return np.append(result.minimum_params.sel(parameter=name), np.nan)[result.basin]


SMALL_CASES = {
    "collapse": ("a*sin(b*x + c) + d", np.arange(300.0), {"a": 0.6, "b": 2 * np.pi / 40, "c": 1, "d": 0.2}),
    "frequency": ("sin(b*x)", np.linspace(0, 80, 400), {"b": 2.3}),
    "daily": ("a*sin(b*x + c) + d", np.arange(48.0), {"a": 4, "b": 2 * np.pi / 24, "c": 4 - 2 * np.pi, "d": 12}),
    "phase": ("a*sin(b*x + c)", np.linspace(0, 10, 101), {"a": 2, "b": 1.5, "c": 5.8 - 2 * np.pi}),
    "logistic": ("a/(1 + exp(-(c + d*x)))", np.arange(30.0, 71), {"a": 2, "c": -29, "d": 0.5}),
    "tiny": ("a*exp(-x/tau)", np.linspace(0, 2e-8, 30), {"a": 3e-9, "tau": 5e-9}),
    "line": ("m*x + k", np.linspace(0, 100, 51), {"m": 0.5, "k": 20}),
}


def small_case(name):
    formula, x, answer = SMALL_CASES[name]
    return ls.curve(formula, x, eval(formula, vars(np) | answer | {"x": x})), answer


def ink(figure):
    """For each panel that holds data, the share of its pixels that change when the data is hidden."""
    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(40)
    canvas.draw()
    figure.set_layout_engine("none")
    drawn, panels = (
        np.array(canvas.buffer_rgba()),
        [ax for ax in figure.axes if ax.axison and ax.get_label() != "<colorbar>"],
    )
    for ax in panels:
        for artist in (*ax.lines, *ax.collections, *ax.images, *ax.patches):
            artist.set_visible(False)
    canvas.draw()
    changed = (drawn != np.asarray(canvas.buffer_rgba())).any(axis=2)[::-1]
    boxes = [ax.bbox.extents.round().astype(int) for ax in panels]
    return [changed[bottom:top, left:right].mean() for left, bottom, right, top in boxes]


def check_drawn(result, **view):
    """Every panel shows data, and a map's panel is filled and has its axes' names."""
    figure = ls.plot(result, **view)
    labels, shares = " ".join(ax.get_xlabel() + " " + ax.get_ylabel() for ax in figure.axes), ink(figure)
    pyplot.close(figure)
    assert shares
    assert min(shares) > 0.002
    names = [name for name in json.loads(result.settings).get("axes", []) if name != "seed"]
    if (
        result.kind not in ("path", "uncertainty")
        and len(result.coords.keys() & names & result.sizes.keys()) == len(names) == 2
    ):
        assert all(name.replace("_", " ") in labels.replace("_", " ") for name in names)
        assert max(shares) > 0.5 or "seed" in result.sizes


class Lazy(Mapping):
    """Each value is made when it is first asked for."""

    def __init__(self, jobs):
        self.jobs = {name: cache(job) for name, job in jobs.items()}

    def __getitem__(self, name):
        return self.jobs[name]()

    def __iter__(self):
        return iter(self.jobs)

    def __len__(self):
        return len(self.jobs)


def _called(function, own, shared):
    return function(*own, *shared)


def natively(function, *runs, shared=()):
    """The function of each run's arguments, and then of those that all share."""
    dtype = float if any(item.itemsize == 8 for item in runs) else np.float32
    return NATIVE.compile(_called, function, dtype, (0, None))(runs, shared)


def special_values(dtype):
    sizes = np.array([0, 0.5, 1, 2, 3, 4 * np.finfo(dtype).tiny, 1e20, np.finfo(dtype).max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)
