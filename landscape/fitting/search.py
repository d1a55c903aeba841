"""Looking for a curve's best fit with no hints.

Many guesses are screened with their linear parameters solved for, and the best go to Levenberg–Marquardt. Then, round
by round, each frequency of the best fit so far is scanned, and some of its other parameters are guessed afresh.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from landscape.errors import InputError, worded
from landscape.fitting.frequencies import Scan, dips, scannable_waves
from landscape.fitting.guesses import Guesser
from landscape.fitting.solving import LinearSolver
from landscape.formulas.centring import Centring
from landscape.formulas.simplest import with_wrapped_phases
from landscape.labels.faults import check_rows, check_slopes
from landscape.optimisers.descent import Descent
from landscape.problems.adapting import centred
from landscape.problems.curves import check_fittable, structure_of, tree_of
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.descender import Descender
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.stepping import Runs
from landscape.sweep.tiles import rows_of

MAX_FREE_PARAMETERS = 40  # beyond which random guesses say nothing
# Each count is so much work divided by the rows of data, between a least and a most.
_GUESSES = (2e6, 1024, 8192)
_SCANNED = (6e6, 66, 8192)
_SAMPLED = (2e5, 16, 512)
_MAPPED = (6e5, 33, 2048)
_REFINED = (5e4, 4, 64)
_SCREENED_ROWS = 1000  # enough to rank guesses
_MAX_ROUNDS = 8
_STEPS = 150  # of lm, which settle most runs
_LAST_STEPS = 5000  # for the leaders, which may lie in long valleys
_NO_GAIN = 1e-6  # of the best loss, in a round that ends the search
_EXACT = 1e-24  # of the data's mean square: all that is left of an exact fit
_SAME_LOSS = 1e-9  # relative, between two ends in one minimum
_ORDINARY = 100  # times a parameter's likely size. Beyond it, the fit may be running away


class SearchResult(NamedTuple):
    starts: pd.DataFrame
    """The problem's own start, a fair sample of the searched space, and the best points that were found."""
    sampled: np.ndarray
    """Which of the starts are that sample."""
    space: int
    """How many starts the sample stands for. Those of a scan that lie in shallow wells are not run."""
    ordinary: np.ndarray
    """The best point that has not run away, at which to measure scales."""
    record: dict[str, Any]


def search(problem: Problem, execution: Execution) -> SearchResult:
    check_fittable(problem)
    if (free := problem.layout.size - len(problem.fixed)) > MAX_FREE_PARAMETERS:
        raise InputError(
            f"Starts are chosen for up to {MAX_FREE_PARAMETERS} free parameters, not {free:,}. "
            f"Give {worded('axes', '--vary')}."
        )
    scans = {
        str(wave.frequency): replace(Scan.of(problem, wave), execution=execution) for wave in scannable_waves(problem)
    }
    guess = Guesser(problem, scans).draw(1, seed=0)[0]
    guesser = Guesser(problem, {name: scan.without_aliases(guess) for name, scan in scans.items()})
    working, centring = centred(problem)
    return _Search(problem, guesser, execution, Evaluator.of(working, 1024), centring).run()


@dataclass(eq=False)
class _Search:
    """Points are the user's own parameters, one to a row."""

    problem: Problem
    guesser: Guesser
    execution: Execution
    evaluator: Evaluator
    centring: Centring
    guesses: int = 0
    runs: int = 0
    ends: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)

    def run(self) -> SearchResult:
        problem, guesser = self.problem, self.guesser
        own = self._own_starts()
        pool, losses = self._screened(self._first_guesses(), thinned=not guesser.scans)
        fair = self._fair_sample()
        if not np.isfinite(losses).any() and not np.isfinite(self._losses(own)).any():
            check_rows(problem, pool[:64])
            raise InputError(
                f"The model is NaN or infinite at every one of {len(pool):,} starts. "
                "Look for a logarithm, a root, a power or a division that the data puts out of range."
            )
        check_slopes(problem, pool[np.argsort(losses)[: min(np.isfinite(losses).sum(), 32)]])
        self._refine(np.vstack([own, fair, pool[np.argsort(losses)[: 2 * self._count(_REFINED)]]]), _STEPS)
        for number in range(_MAX_ROUNDS):
            before = self._leaders(1)[1][0]
            self._improve(number)
            settled = self._leaders(1)[1][0] > before - _NO_GAIN * abs(before)
            if len(guesser.nonlinear) <= 1 or (settled and number >= len(guesser.nonlinear) // 3):
                break
        self._refine(self._leaders(4)[0], _LAST_STEPS * _REFINED[1] // max(_REFINED[1], len(problem.data[1]) // 1000))
        leaders = self._leaders(self._count(_REFINED) // 2 + 2)[0]

        space, scanned = len(fair), list(guesser.scans) == guesser.nonlinear and len(guesser.scans) == 1
        if scanned:
            [(name, scan)] = guesser.scans.items()
            fair, space = self._screened(self._along(name, leaders[0], self._count(_MAPPED)))[0], scan.count
        starts = pd.DataFrame(np.vstack([own, fair, leaders]), columns=problem.layout.names)[guesser.free]
        sampled = np.repeat([False, True, False], [len(own), len(fair), len(leaders)])
        return SearchResult(starts, sampled, space, self._ordinary(), self._record(fair, space, scanned))

    def _count(self, budget: tuple[float, int, int]) -> int:
        work, least, most = budget
        return int(np.clip(work / len(self.problem.data[1]), least, most))

    def _own_starts(self) -> np.ndarray:
        """The start as it was given, and with its linear parameters solved for."""
        own = self.problem.vector[None]
        solved = self._screened(own)[0]
        return np.vstack([own, solved]) if np.isfinite(solved).all() and (solved != own).any() else own

    def _first_guesses(self) -> np.ndarray:
        problem, guesser, rng = self.problem, self.guesser, np.random.default_rng(0)
        count = self._count(_SCANNED if guesser.scans else _GUESSES) if guesser.nonlinear else 1
        points = guesser.draw(count if guesser.nonlinear != list(guesser.scans) else min(count, 256), seed=1)
        for name, scan in guesser.scans.items():  # a blind guess would hardly ever enter one well of thousands
            wells = dips(scan.misfits(points[0]), 4 + 4 * len(guesser.scans))
            points[::2, problem.index_of(name)] = scan.values(rng.choice(wells, len(points[::2])))
        given = [problem.index_of(name) for name in guesser.free if name not in problem.unset]
        if len(given) < len(guesser.free):
            points[1::4, given] = problem.vector[given]
        return points

    def _fair_sample(self) -> np.ndarray:
        """Guesses that nothing has screened, but for being somewhere that the model is defined."""
        count = self._count(_SAMPLED)
        points = self.guesser.draw(4 * count, seed=2)
        if self.guesser.nonlinear:
            points = self._screened(points)[0]
        return points[np.isfinite(self._losses(points))][:count]

    def _improve(self, number: int) -> None:
        guesser, kept, rng = self.guesser, self._count(_REFINED), np.random.default_rng(number)
        for name in guesser.scans:
            points, losses = self._screened(self._along(name, self._leaders(1)[0][0], self._count(_SCANNED)))
            self._refine(points[dips(losses, kept)], _STEPS)
        if len(guesser.nonlinear) > 1 or self.problem.bounds or self.problem.penalty:
            fresh = guesser.draw(self._count(_SCANNED if guesser.scans else _GUESSES) // 2, seed=3 + number)
            leaders = self._leaders(3)[0]
            redrawn = rng.random(fresh.shape) < 2 / max(len(guesser.nonlinear), 3)
            mixed = np.where(redrawn, fresh, leaders[rng.integers(len(leaders), size=len(fresh))])
            changed = redrawn[:, [self.problem.index_of(name) for name in guesser.nonlinear]].any(axis=1)
            points, losses = self._screened(mixed[changed], thinned=not guesser.scans)
            # The best of these may all lead back to the leader, so some go on unscreened.
            self._refine(np.vstack([points[np.argsort(losses)[:kept]], points[:kept], mixed[:kept]]), _STEPS)

    def _along(self, name: str, point: np.ndarray, most: int) -> np.ndarray:
        scan = self.guesser.scans[name]
        values = scan.values(scan.promising(point, most))
        points = np.tile(self.centring.to_centred(point), (len(values), 1))
        points[:, self.problem.index_of(name)] = values
        return self.centring.to_raw(points)

    def _screened(self, points: np.ndarray, thinned: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The points with their linear parameters solved for, and their losses, on all the rows or on a sample."""
        problem, rows = self.problem, len(self.problem.data[1])
        if not len(points):
            return points, np.zeros(0)
        if thinned and rows > _SCREENED_ROWS and tree_of(problem.loss):
            chosen, rows = np.random.default_rng(0).choice(rows, _SCREENED_ROWS, replace=False), _SCREENED_ROWS
            problem = replace(problem, data=rows_of(problem.data, chosen))
        model, solver = structure_of(problem), LinearSolver(problem, len(points))
        evaluator = self.evaluator if problem is self.problem else solver.evaluator

        def job(index: np.ndarray) -> dict[str, np.ndarray]:
            solved = solver.solve(points[index])
            solved = np.where(np.isfinite(solved), solved, points[index])
            solved = self.centring.to_raw(with_wrapped_phases(model, self.centring.to_centred(solved)))
            losses = evaluator.losses(self.centring.to_centred(solved) if evaluator is self.evaluator else solved)
            return {"point": solved, "loss": np.where(np.isnan(losses), np.inf, losses)}

        self.guesses += len(points)
        found = self._sweep(job, len(points), "Screening", evaluator.granule(evaluator.tile("loss")))
        return found["point"], found["loss"]

    def _losses(self, points: np.ndarray) -> np.ndarray:
        return self.evaluator.losses(self.centring.to_centred(points))

    def _refine(self, points: np.ndarray, steps: int) -> None:
        descender = Descender(self.evaluator, Descent("lm").spec(), np.ones(self.problem.layout.size))

        def job(index: np.ndarray) -> dict[str, np.ndarray]:
            none = np.zeros(len(index), int)
            runs = Runs(self.centring.to_centred(points[index]), {}, none + steps, none, none, none + steps, none)
            ends = descender.descend(runs, lambda steps: np.array([steps])).params[:, -1]
            return {"point": self.centring.to_raw(ends), "loss": self.evaluator.losses(ends)}

        if len(points):
            found = self._sweep(job, len(points), "Searching", self.evaluator.granule(descender.tile_shape(0)[1]))
            self.ends.append((found["point"], found["loss"]))
            self.runs += len(points)

    def _sweep(self, job: Any, count: int, title: str, tile: int) -> dict[str, np.ndarray]:
        return Work(job, tile, 64 * self.problem.layout.size, title).rows(
            Axes({"row": np.arange(count)}), self.execution
        )

    def _leaders(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The best ends so far, one for each loss. Of those that tie, it is the one of most ordinary size."""
        points, losses = map(np.concatenate, zip(*self.ends, strict=True))
        sound = np.isfinite(losses) & np.isfinite(points).all(axis=1)
        order = np.argsort(losses[sound], kind="stable")
        points, losses = points[sound][order], losses[sound][order]
        rounding = _EXACT * np.mean((self.problem.data[1] / (self.problem.data[2:] or [1])[0]) ** 2)
        group = np.cumsum(np.diff(losses, prepend=-np.inf) > _SAME_LOSS * np.abs(losses) + rounding)
        usual = np.array([self.guesser.magnitudes[name] for name in self.problem.layout.names])
        size = np.abs(np.log((np.abs(self.centring.to_centred(points)) + 1e-3 * usual) / usual)).sum(axis=1)
        ranked = np.lexsort([size, group])
        chosen = ranked[np.unique(group[ranked], return_index=True)[1][:most]]
        return points[chosen], losses[chosen]

    def _ordinary(self) -> np.ndarray:
        leaders = self._leaders(self.runs)[0]  # all of them, since a runaway can end at any number of losses
        usual = np.array([self.guesser.magnitudes[name] for name in self.problem.layout.names])
        solved = np.isin(self.problem.layout.names, self.guesser.linear.coefficients)
        return leaders[(np.abs(leaders) <= _ORDINARY * usual)[:, solved].all(axis=1).argmax()]

    def _record(self, fair: np.ndarray, space: int, scanned: bool) -> dict[str, Any]:
        guesser = self.guesser
        drawn = {name: fair[:, self.problem.index_of(name)] for name in guesser.nonlinear or guesser.free}
        return {
            "frequencies": {
                name: {"low": scan.span[0], "high": scan.span[1], "count": scan.count, "nyquist": scan.nyquist}
                for name, scan in guesser.scans.items()
            },
            "ranges": {n: [v.min(), v.max()] for n, v in drawn.items() if n not in guesser.scans and len(v)},
            "solved": [name for name in guesser.free if name not in drawn],
            "sample": {"kind": "scan" if scanned else "random", "runs": len(fair), "of": space},
            "guesses": self.guesses,
            "runs": self.runs,
        }
