"""Following a wave that no scan can: fit a short stretch of the data, and let it grow.

Over a few turns there are only a few wells. Each longer stretch then begins in the well that the last one ended in.
"""

from dataclasses import replace

import numpy as np

from landscape.fitting.frequencies import scannable_waves
from landscape.fitting.guesses import Guesser
from landscape.fitting.trials import Trials, Tried
from landscape.problems.curves import as_squares, columns_of, is_curve, targets_of, tree_of, waves_of
from landscape.problems.problem import Problem
from landscape.sweep.tiles import rows_of

_GROWTH = 1.4  # from one window to the next
_ROWS_FOR_A_PARAMETER = 4  # in the first
_MAX_ROWS = 1500  # to which a longer one is thinned
_GUESSES, _KEPT = 512, 24
_STEPS = 25
_SAME_LOSS = 1e-5  # after so few steps
_IGNORED = 1e100  # times its sigma, for a row outside the window
_WAVES = ("sin", "cos", "tan", "sinc")


def has_unscanned_waves(problem: Problem) -> bool:
    """Of a function, nothing else is known."""
    if not is_curve(problem) or columns_of(problem).get("x", np.zeros((0, 0))).ndim != 1:
        return False
    if (tree := tree_of(problem.loss)) is None:
        return True
    scanned, held = {wave.frequency for wave in scannable_waves(problem)}, {*problem.fixed, *columns_of(problem)}
    plain = {wave.call for wave in waves_of(problem) if wave.frequency in scanned}
    calls = (node for node in tree.walk() if node.operation in _WAVES or (node.operation == "exp" and node.is_complex))
    return any("x" in call.names() and set(call.names()) - held and call not in plain for call in calls)


def anchors(problem: Problem) -> list[float]:
    """Where to begin: at the start, where the signal is strongest, at the end, and in the middle."""
    x, y = columns_of(problem)["x"], problem.data[1]
    return [x.min(), x[np.abs(y - np.median(y)).argmax()], x.max(), float(np.median(x))]


def grown(trials: Trials, guesser: Guesser, anchor: float, seed: int) -> np.ndarray:
    """The best few points, after a window that began at this x has come to hold all the rows."""
    problem, rng = as_squares(trials.problem), np.random.default_rng(seed)
    order = np.argsort(np.abs(columns_of(problem)["x"] - anchor), kind="stable")
    first = min(_ROWS_FOR_A_PARAMETER * len(guesser.free), len(order))
    kept = np.zeros((0, problem.layout.size))
    for size in np.unique(
        np.geomspace(first, len(order), 2 + int(np.log(len(order) / first) / np.log(_GROWTH))).round()
    ):
        rows = np.sort(rng.permutation(order[: int(size)])[:_MAX_ROWS])
        part = replace(problem, data=rows_of(problem.data, rows))
        window = replace(trials, problem=part if tree_of(problem.loss) else _with_only(problem, rows), fit=None)
        fresh = replace(guesser, problem=part, scans={}, omegas=None).draw(_GUESSES, int(rng.integers(2**31)))
        if len(kept):  # what a short window could not fix is guessed again
            fresh[::2] = guesser.mixed(fresh[::2], kept[:4], rng)
        kept = _distinct(window.refined(np.vstack([kept, window.screened(fresh).best(_KEPT)]), _STEPS))
    return kept


def _with_only(problem: Problem, rows: np.ndarray) -> Problem:
    """A function may need all of its x, and would be compiled again for fewer."""
    y, sigma = targets_of(problem)
    factors = np.full(len(y), _IGNORED)
    factors[rows] = 1
    return replace(problem, data=(problem.data[0], y, factors * (1 if sigma is None else sigma)))


def _distinct(ends: Tried) -> np.ndarray:
    order = np.argsort(ends.losses, kind="stable")[: np.isfinite(ends.losses).sum()]
    losses = ends.losses[order]
    return ends.points[order[np.diff(losses, prepend=-np.inf) > _SAME_LOSS * losses][:_KEPT]]
