"""Looking for the best fit with no hints.

Many guesses are screened with their linear parameters solved for, and the best go to Levenberg–Marquardt. Then, round
by round, each frequency of the best fit so far is scanned, and some of its other parameters are guessed afresh. While
the residuals are plainly not noise and the best fit has been met only once, all that is done again from new guesses.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from landscape.errors import InputError, worded
from landscape.fitting import windows
from landscape.fitting.frequencies import dips
from landscape.fitting.guesses import Guesser, guesser_for
from landscape.fitting.residuals import fitted, is_plainly_not_noise, residuals_of, unexplained
from landscape.fitting.trials import Trials, Tried
from landscape.formulas.groups import first_members
from landscape.labels.faults import check_rows, check_slopes
from landscape.problems.curves import check_fittable, is_curve, misfit_of, targets_of, tree_of
from landscape.problems.problem import Problem
from landscape.sweep.execution import Execution

MAX_FREE_PARAMETERS = 40  # beyond which random guesses say nothing. Those of all groups count as one
# Each count is so much work divided by the rows of data, between a least and a most.
_GUESSES = (2e6, 1024, 8192)
_SCANNED = (6e6, 66, 8192)
_SAMPLED = (2e5, 16, 512)
_MAPPED = (6e5, 33, 2048)
_REFINED = (5e4, 4, 64)
_ATTEMPTS = (3e4, 2, 6)
_ROWS_OF_A_SOLVER = 2000  # that it costs as much as, at the least
_MAX_ROUNDS = 8
STEPS = 150  # of lm, which settle most runs
_TRIAL_STEPS, _GO_ON = 6, 4  # with a solver, so many are taken first, and then one run in so many goes on
LAST_STEPS = 5000  # for the leaders, which may lie in long valleys
NO_GAIN = 1e-6  # of the best loss, in a round that ends the search
_EXACT = 1e-24  # of the data's mean square: all that is left of an exact fit
_SAME_LOSS = 1e-9  # relative, between two ends in one minimum
_ORDINARY = 100  # times a parameter's likely size. Beyond it, the fit may be running away
_NEGATIVE = 3  # a negative sign counts as a factor of e³ in size. A formula's signs are put right later
_APART = 1e-2  # of a range
_POOR = 0.5  # of the data's variance, left by a wave that may just have been missed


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
    ends: Tried
    """Of all its runs."""
    leaders: Tried
    guesser: Guesser


def check_searchable(problem: Problem) -> None:
    if is_curve(problem):
        check_fittable(problem)
    first = first_members(tree_of(problem.loss))
    if (free := len({first.get(name, name) for name in problem.layout.names} - problem.fixed)) > MAX_FREE_PARAMETERS:
        raise InputError(
            f"Starts are chosen for up to {MAX_FREE_PARAMETERS} free parameters, not {free:,}. "
            f"Give {worded('axes', '--vary')}."
        )


def search(problem: Problem, execution: Execution) -> SearchResult:
    check_searchable(problem)
    guesser = guesser_for(problem, execution)
    return _Search(guesser, Trials(problem, execution, guesser.traits)).run()


@dataclass(eq=False)
class _Search:
    """Points are the user's own parameters, one to a row."""

    guesser: Guesser
    trials: Trials
    guesses: int = 0
    ends: list[Tried] = field(default_factory=list)
    independent: list[np.ndarray] = field(default_factory=list)
    """The losses of runs and of attempts that owe nothing to one another."""

    @property
    def problem(self) -> Problem:
        return self.trials.problem

    def run(self) -> SearchResult:
        problem, guesser, own, fair = self.problem, self.guesser, self._own_starts(), self._fair_sample()
        pool = self._screened(self._first_guesses(1), thinned=not guesser.scans)
        self._check_defined(pool, own)
        self.independent.append(self._refine(np.vstack([own, fair, pool.best(2 * self._count(_REFINED))]), STEPS))
        self._improve_in_rounds(0, seed=0)
        if self._times_met == 0:
            self.independent.append(self._leaders(1).losses)
        attempts = 1
        while (is_in_doubt := self._is_in_doubt(attempts)) and attempts < self._count(_ATTEMPTS):
            self._attempt(attempts)
            attempts += 1
        leaders = (best := self._leaders(self._count(_REFINED) // 2 + 2)).points

        space, scanned = len(fair), self._is_one_scan
        if scanned:
            [(name, scan)] = guesser.scans.items()
            fair, space = self._screened(self._along(name, leaders[0], self._count(_MAPPED))).points, scan.count
        starts = pd.DataFrame(np.vstack([own, fair, leaders]), columns=problem.layout.names)[guesser.free]
        sampled = np.repeat([False, True, False], [len(own), len(fair), len(leaders)])
        ends = self._ends_since(0)
        record = self._record(fair, space, scanned) | {
            "runs": len(ends.losses),
            "attempts": attempts,
            "doubt": is_in_doubt,
        }
        return SearchResult(starts, sampled, space, self._ordinary(), record, ends, best, guesser)

    @property
    def _is_one_scan(self) -> bool:
        return list(self.guesser.scans) == self.guesser.nonlinear and len(self.guesser.scans) == 1

    def _count(self, budget: tuple[float, int, int]) -> int:
        work, least, most = budget
        rows = max(self.problem.points or 1, _ROWS_OF_A_SOLVER * self.trials.evaluator.objective.has_solver)
        return int(np.clip(work / rows, least, most))

    def _check_defined(self, pool: Tried, own: np.ndarray) -> None:
        if not np.isfinite(pool.losses).any() and not np.isfinite(self.trials.losses(own)).any():
            check_rows(self.problem, pool.points[:64])
            raise InputError(
                f"The model is NaN or infinite at every one of {len(pool.points):,} starts. "
                "Look for a logarithm, a root, a power or a division that the data puts out of range."
            )
        check_slopes(self.problem, pool.best(min(np.isfinite(pool.losses).sum(), 32)))

    def _own_starts(self) -> np.ndarray:
        """The start as it was given, and with its linear parameters solved for."""
        own = self.problem.vector[None]
        solved = self._screened(own).points
        return np.vstack([own, solved]) if np.isfinite(solved).all() and (solved != own).any() else own

    def _first_guesses(self, seed: int) -> np.ndarray:
        guesser = self.guesser
        count = self._count(_SCANNED if guesser.scans else _GUESSES) if guesser.nonlinear else 1
        return guesser.first_guesses(count if guesser.nonlinear != list(guesser.scans) else min(count, 256), seed)

    def _fair_sample(self) -> np.ndarray:
        """Guesses that nothing has screened, but for being somewhere that the model is defined."""
        count = _SAMPLED[1] if self.trials.evaluator.objective.has_solver else self._count(_SAMPLED)
        points = self.guesser.draw(4 * count, seed=2)
        if self.guesser.nonlinear:
            points = self._screened(points).points
        return points[np.isfinite(self.trials.losses(points))][:count]

    @property
    def _times_met(self) -> int:
        [best] = self._leaders(1).losses
        return np.count_nonzero(np.concatenate(self.independent) <= best + NO_GAIN * abs(best) + self._rounding)

    def _is_in_doubt(self, attempts: int) -> bool:
        problem, best, met = self.problem, self._leaders(1), self._times_met
        if not self.guesser.nonlinear or self._is_one_scan:
            return False
        if not is_curve(problem):
            return bool(met < 2)
        fit, may_be_missed = fitted(problem, best.points[0]), windows.has_unscanned_waves(problem)
        is_poor = unexplained(problem, fit) > _POOR
        if not is_plainly_not_noise(problem, fit):  # a wave that is sampled sparsely leaves no trace in neighbours
            return bool(is_poor and met < 2)
        if list(self.guesser.scans) == self.guesser.nonlinear and not (is_poor or may_be_missed):
            return False  # each round has scanned each frequency again
        # Many starts can agree on the best way to miss a wave.
        return bool(met < 2 or (may_be_missed and (attempts == 1 or is_poor)))

    def _attempt(self, number: int) -> None:
        """A search of its own, whose guesses lean towards what the best fit so far has left unexplained."""
        first, seed, starts = len(self.ends), 100 * number, []
        if windows.has_unscanned_waves(self.problem):
            places = windows.anchors(self.problem)
            starts.append(windows.grown(self.trials, self.guesser, places[(number - 1) % len(places)], seed))
        starts.append(self._screened(self._first_guesses(seed), thinned=True).best(2 * self._count(_REFINED)))
        self._refine(np.vstack(starts), STEPS)
        self._improve_in_rounds(first, seed)
        self.independent.append(self._leaders(1, first).losses)

    def _improve_in_rounds(self, first: int, seed: int) -> None:
        """From the leaders among the ends since the `first`."""
        count = len(self.guesser.nonlinear)
        for number in range(_MAX_ROUNDS):
            if not len(before := self._leaders(1, first).losses):
                return
            self._improve(first, seed + number)
            settled = self._leaders(1, first).losses[0] > before[0] - NO_GAIN * abs(before[0])
            if count <= 1 or (settled and number >= count // 3):
                break
        rows = self.problem.points or 0
        self._refine(self._leaders(4, first).points, LAST_STEPS * _REFINED[1] // max(_REFINED[1], rows // 1000))
        if not is_curve(self.problem) or misfit_of(self.problem.loss).has_kinks:
            self.ends.append(self.trials.polished(self._leaders(4, first).points))

    def _improve(self, first: int, seed: int) -> None:
        problem, guesser, kept = self.problem, self.guesser, self._count(_REFINED)
        if is_curve(problem) and guesser.nonlinear and not self._is_one_scan:
            fit = fitted(problem, self._leaders(1, first).points[0])
            self.trials, guesser = replace(self.trials, fit=fit), guesser.seeking(residuals_of(problem, fit))
        for name in guesser.scans:
            points, losses = self._screened(self._along(name, self._leaders(1, first).points[0], self._count(_SCANNED)))
            self._refine(points[dips(losses, kept)], STEPS)
        if len(guesser.nonlinear) > 1 or problem.bounds or problem.penalty or guesser.traits.periods:
            fresh = guesser.draw(self._count(_SCANNED if guesser.scans else _GUESSES) // 2, seed=3 + seed)
            mixed = guesser.mixed(fresh, self._leaders(3, first).points, np.random.default_rng(seed))
            screened = self._screened(mixed, thinned=not guesser.scans)
            # The best of these may all lead back to the leader, so some go on unscreened.
            self._refine(np.vstack([screened.best(kept), screened.points[:kept], mixed[:kept]]), STEPS)

    def _along(self, name: str, point: np.ndarray, most: int) -> np.ndarray:
        scan, centring = self.guesser.scans[name], self.trials.centring
        values = scan.values(scan.promising(point, most))
        points = np.tile(centring.to_centred(point), (len(values), 1))
        points[:, self.problem.index_of(name)] = values
        return centring.to_raw(points)

    def _screened(self, points: np.ndarray, thinned: bool = False) -> Tried:
        self.guesses += len(points)
        return self.trials.screened(points, thinned)

    def _refine(self, points: np.ndarray, steps: int) -> np.ndarray:
        if self.trials.evaluator.objective.has_solver:  # a run that goes astray is also the slowest to solve for
            points = self.trials.refined(points, _TRIAL_STEPS).best(max(len(points) // _GO_ON, 2))
            steps //= _GO_ON
        self.ends.append(self.trials.refined(points, steps))
        return self.ends[-1].losses

    @property
    def _rounding(self) -> float:
        if not is_curve(self.problem):
            return 0.0
        y, sigma = targets_of(self.problem)
        return float(np.mean(misfit_of(self.problem.loss).terms(y * (1 + _EXACT**0.5), y, sigma, np)))

    def _ends_since(self, first: int) -> Tried:
        return Tried(*map(np.concatenate, zip(*self.ends[first:], strict=True)))

    def _leaders(self, most: int | None, first: int = 0) -> Tried:
        """The best ends, one for each loss. Of those that tie, it is the one of most ordinary size and sign.

        Where there are no predictions to be the same, ends that lie apart are kept apart.
        """
        points, losses = self._ends_since(first)
        sound = np.isfinite(losses) & np.isfinite(points).all(axis=1)
        order = np.argsort(losses[sound], kind="stable")
        points, losses = points[sound][order], losses[sound][order]
        group = np.cumsum(np.diff(losses, prepend=-np.inf) > _SAME_LOSS * np.abs(losses) + self._rounding)
        usual = np.array([self.guesser.magnitudes[name] for name in self.problem.layout.names])
        size = np.abs(np.log((np.abs(self.trials.centring.to_centred(points)) + 1e-3 * usual) / usual)).sum(axis=1)
        is_signed = [
            not tree_of(self.problem.loss) and name not in self.guesser.traits.turns
            for name in self.problem.layout.names
        ]
        size += _NEGATIVE * (points < 0) @ np.array(is_signed, float)
        if not is_curve(self.problem):
            widths = np.array([np.ptp(self.problem.box.get(name, (0, 1))) for name in self.problem.layout.names])
            group = np.unique(
                np.column_stack([group, np.round(points / widths / _APART)]), axis=0, return_inverse=True
            )[1]
        ranked = np.lexsort([size, group])
        chosen = ranked[np.unique(group[ranked], return_index=True)[1][:most]]
        return Tried(points[chosen], losses[chosen])

    def _ordinary(self) -> np.ndarray:
        leaders = self._leaders(None).points  # all of them, since a runaway can end at any number of losses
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
        }
