"""One of each kind and shape of result."""

import numpy as np
import pytest
from support import MOMENTUM, Lazy, X, Y

import landscape as ls

problem, noisy = ls.sinusoid(), ls.Descent("sgd", 0.003, batch_size=5, steps=1000)
plane = {"a": np.linspace(-2, 2, 9), "b": np.linspace(0, 3, 13)}
line = {"b": np.linspace(0.3, 1.7, 40)}
tuning = {"momentum": [0, 0.5, 0.9], "learning_rate": np.geomspace(0.01, 0.2, 12)}


def table():
    return RESULTS["map"].basin.to_dataframe().reset_index()[["a", "b"]].sample(50, random_state=0)


JOBS = {
    "search": lambda: ls.basins(ls.curve("a*sin(b*x + c) + m*x", X, Y + X).bound(a=(0, 0.9))),
    "columns": lambda: ls.basins(ls.curve("a*u + exp(b*v)", {"u": X, "v": Y}, X + np.exp(Y))),
    "profile": lambda: ls.grid(problem.with_penalty("w*a^2", w=0.1), {"b": plane["b"]}, profile=True),
    "runs": lambda: ls.path(problem, {"b": [1.2, 2]}, {"=slow $x$": noisy, "quick": MOMENTUM}, records=6),
    "swarm": lambda: ls.path(problem, {"a": [0.5, 1], "b": plane["b"][1:]}, MOMENTUM, records=6),
    "tuning": lambda: ls.basins(problem.start_at(b=1.3), tuning, ls.Descent(steps=1000)),
    "samples": lambda: ls.basins(problem, ls.sample({"a": (0, 2), "b": (0, 3), "c": [0, 1]}, 64), MOMENTUM),
    "weights": lambda: ls.basins(problem.with_penalty("-w*a"), {"w": np.linspace(0, 1, 8), "b": [1, 2]}, MOMENTUM),
    "comparison": lambda: ls.compare(problem, {"a": [0.5, 1], "b": plane["b"][1:]}, [MOMENTUM, noisy]),
    "compared seeds": lambda: ls.compare(problem, {"b": [1.2, 1.47, 2]}, [MOMENTUM, noisy], seeds=4),
    "curve": lambda: ls.grid(problem, {"b": plane["b"]}),
    "contours": lambda: ls.grid(problem, plane),
    "volume": lambda: ls.grid(problem, plane | {"c": [0, 1]}),
    "dots": lambda: ls.grid(problem, table()),
    "paths": lambda: ls.descend(problem, plane, MOMENTUM, record_every=400),
    "map": lambda: ls.basins(problem, {"a": np.linspace(0.1, 2, 8), "b": np.linspace(0.05, 3, 60)}, MOMENTUM),
    "strip": lambda: RESULTS["map"].isel(a=3),
    "table": lambda: ls.basins(problem, table(), MOMENTUM),
    "no minima": lambda: ls.basins(problem, {"b": np.linspace(0.9, 1.1, 40)}, ls.Descent("sgd", 50.0)),
    "seeds": lambda: ls.basins(problem, {"a": [0.5, 1], "b": np.linspace(1, 2, 6)}, noisy, seeds=16),
    "boundaries": lambda: ls.boundary(problem, line, MOMENTUM, tolerance=1e-3),
    "no boundaries": lambda: ls.boundary(problem, {"b": np.linspace(0.9, 1.1, 5)}, MOMENTUM),
    "shares": lambda: ls.boundary(problem, {"b": np.linspace(1, 1.7, 8)}, noisy, seeds=32),
    "edges": lambda: ls.boundary(problem, line, MOMENTUM, along={"a": [0.2, 1, 2]}, tolerance=1e-3),
    "saddles": lambda: ls.saddles(problem, RESULTS["boundaries"], limit=4),
    "no saddles": lambda: ls.saddles(bowl := ls.open_problem("quadratic"), ls.basins(bowl, {"x": [1, 2]})),
    "way": lambda: ls.lowest_way(RESULTS["saddles"], 3, 0),
    "fit": lambda: ls.fit(ls.curve("a*exp(b*x)", X, np.exp(X / 9) + Y / 9)),
    "groups": lambda: ls.fit(
        ls.curve("a[side]*x + 1j*b", {"x": X, "side": np.where(Y > 0, "$up", "=down")}, X + 1j * Y)
    ),
    "series": lambda: ls.fit(
        ls.curve("a*exp(b*x)", X, np.exp(X / [[9], [7], [5]]) + Y / 9).start_at(b=0), search=False
    ),
    "branches": lambda: ls.continuation(problem.with_penalty("w*b^2"), {"w": [0, 0.01, 0.03]}, line, MOMENTUM),
}
RESULTS = Lazy(JOBS)
COSTLY = ("search", "columns", "weights", "swarm", "samples", "no boundaries", "no saddles", "groups")
KINDS = [pytest.param(kind, marks=[pytest.mark.further] * (kind in COSTLY)) for kind in JOBS]
