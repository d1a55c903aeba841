"""One model fitted to many series, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import xarray as xr

from landscape.errors import InputError, listing
from landscape.fitting import search as searching
from landscape.fitting.covariance import covariance_from, criteria, is_moving, plain_slopes
from landscape.fitting.guesses import Guesser, guesser_for
from landscape.fitting.residuals import is_plainly_not_noise
from landscape.fitting.trials import RUNS, Trials, Tried
from landscape.formulas.centring import Centring
from landscape.formulas.simplest import simplest_form
from landscape.kernels.evaluate import fit_and_slopes
from landscape.problems.curves import check_fittable, misfit_of, one_series, structure_of, targets_of
from landscape.problems.misfits import Robust
from landscape.problems.problem import Problem, Series
from landscape.problems.stacking import is_place, stacked
from landscape.results import schema
from landscape.results.kinds import SERIES
from landscape.results.status import Status
from landscape.sweep.axes import Axes
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Rows, Work
from landscape.sweep.starts import sweep_settings

_ALIKE = 1.5  # the ratio of the lengths of series that share a kernel
_AT_ONCE = 256  # series in a search, which bounds its memory
_GUESSES, _KEPT, _BORROWED = 256, 8, 4  # for each series and round
_MAX_ROUNDS = 6
_MAX_SEARCHED_ALONE = 24  # of each so many, that the shared search leaves in doubt
_STEPS_FROM_A_START = 1000
_CONVERGED = 1e-2  # standard errors, that a further step would move
_EXACT = 1e-13  # of y, in a residual
_SLOPES = 2**20  # numbers in a block of Jacobians


def fit_each(problem: Problem, search: bool, absolute_sigma: bool, execution: Execution) -> xr.Dataset:
    series = problem.series
    assert series is not None
    problem.check_constants()
    is_long = series.counts > problem.is_free.sum()
    if not is_long.any():
        raise InputError(
            f"Every series has too few rows: {series.counts.max()} at most, for {problem.is_free.sum()} parameters."
        )
    longest = one_series(problem, int(series.counts.argmax()))
    (searching.check_searchable if search else check_fittable)(longest)
    rows: Rows = {}
    for numbers in _by_length(series.counts, is_long):
        batch = _Batch(problem, series, numbers, execution)
        points, is_in_doubt = batch.searched() if search else batch.from_the_start()
        for name, values in (batch.described(points, absolute_sigma) | {"in_doubt": is_in_doubt}).items():
            blank = {"f": np.nan, "b": False}.get(values.dtype.kind, Status.UNRESOLVED if name == "status" else 0)
            rows.setdefault(name, np.full((len(is_long), *values.shape[1:]), blank, values.dtype))[numbers] = values
    names, dims = list(problem.layout.names), ("series", "parameter", "other_parameter")
    variables = {name: (dims[: values.ndim], values) for name, values in (rows | {"points": series.counts}).items()}
    result = xr.Dataset(variables, {"series": _labels(series), "parameter": names, "other_parameter": names})
    record = {"series": series.name, "searched": search, "absolute_sigma": absolute_sigma}
    if short := [str(series.labels[number]) for number in np.flatnonzero(~is_long)]:
        record["too_short"] = listing(short, 6)
    return schema.stamped(result, SERIES, sweep_settings(problem, Axes({})) | {"fit": record})


def _labels(series: Series) -> np.ndarray:
    labels = np.asarray(series.labels)
    return labels if labels.dtype.kind in "iuf" and labels.ndim == 1 else np.array(list(map(str, series.labels)))


def _by_length(counts: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    left = wanted.copy()
    while left.any():
        yield (numbers := np.flatnonzero(left & (counts * _ALIKE >= counts[left].max())))
        left[numbers] = False


@dataclass(frozen=True, eq=False)
class _Batch:
    """Series of about one length. Points are by series, and then by trial and parameter."""

    problem: Problem
    series: Series
    numbers: np.ndarray
    execution: Execution

    @cached_property
    def _ratios(self) -> np.ndarray:
        """Of each series' own estimated scale to the problem's."""
        if not (isinstance(misfit := misfit_of(self.problem.loss), Robust) and misfit.is_estimated):
            return np.ones(len(self.numbers))
        return np.array([misfit_of(one_series(self.problem, k).loss).scale for k in self.numbers]) / misfit.scale  # type: ignore[attr-defined]

    @cached_property
    def _whole(self) -> Problem:
        problem, (y, sigma) = self.problem, targets_of(self.problem)
        if (self._ratios != 1).any():  # a wider scale is a wider sigma, with the loss put back as it was
            ratios = np.ones(len(self.series.counts))
            ratios[self.numbers] = self._ratios
            sigma = np.repeat(ratios, self.series.counts) * (1 if sigma is None else sigma)
            problem = replace(problem, data=(problem.data[0], y, sigma))
        return stacked(problem, int(self.series.counts[self.numbers].max()))

    @cached_property
    def _places(self) -> np.ndarray:
        counts = self.series.counts[self.numbers]
        return np.column_stack([self.series.ends[self.numbers] - counts, counts, self._ratios**2])

    def _placed(self, points: np.ndarray, which: np.ndarray) -> np.ndarray:
        whole, extra = np.empty((*points.shape[:2], self._whole.layout.size)), is_place(self._whole)
        whole[:, :, ~extra], whole[:, :, extra] = points, self._places[which, None]
        return whole.reshape(-1, len(extra))

    def _unplaced(self, found: Tried, count: int) -> Tried:
        points = found.points[:, ~is_place(self._whole)]
        return Tried(points.reshape(count, -1, points.shape[1]), found.losses.reshape(count, -1))

    def from_the_start(self) -> tuple[np.ndarray, np.ndarray]:
        every = np.arange(len(self.numbers))
        starts = self._placed(np.tile(self.problem.vector, (len(every), 1, 1)), every)
        ends = Trials(self._whole, self.execution).refined(starts, _STEPS_FROM_A_START)
        return self._unplaced(ends, len(every)).points[:, 0], np.zeros(len(every), bool)

    def searched(self) -> tuple[np.ndarray, np.ndarray]:
        """The longest series gets a whole search, and lends its best fit to the others."""
        first = one_series(self.problem, self.numbers[self.series.counts[self.numbers].argmax()])
        found = searching.search(first, self.execution)
        trials = Trials(self._whole, self.execution, found.guesser.traits)
        parts = [
            self._searched(trials, found.guesser, found.ordinary, which)
            for which in np.array_split(np.arange(len(self.numbers)), -(-len(self.numbers) // _AT_ONCE))
        ]
        points, doubts = map(np.concatenate, zip(*parts, strict=True))
        return points, doubts

    def _searched(
        self, trials: Trials, model: Guesser, example: np.ndarray, which: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        problems, rng = [one_series(self.problem, k) for k in self.numbers[which]], np.random.default_rng(0)
        guessers = [guesser_for(problem, self.execution.local, model.traits) for problem in problems]
        best, lowest, met = np.tile(example, (len(which), 1)), np.full(len(which), np.inf), np.zeros(len(which), int)
        active, count = np.arange(len(which)), _GUESSES if model.nonlinear else 1
        for number in range(_MAX_ROUNDS):
            fresh = np.stack([guessers[k].first_guesses(count, 1 + number) for k in active])
            for row, k in enumerate(active if number else ()):
                fresh[row, ::2] = guessers[k].mixed(fresh[row, ::2], best[k, None], rng)
            # Other series' fits come first, so that a tie leaves the peaks in the same order in all.
            lent = np.concatenate([best[active, None], best[rng.integers(len(best), size=(len(active), _BORROWED))]], 1)
            solved, losses = self._unplaced(
                trials.screened(self._placed(np.hstack([lent, fresh]), which[active])), len(active)
            )
            losses[:, : lent.shape[1]] = -np.inf
            order = np.argsort(losses, axis=1, kind="stable")[:, : lent.shape[1] + _KEPT, None]
            starts = self._placed(np.take_along_axis(solved, order, axis=1), which[active])
            ends, losses = self._unplaced(trials.refined(starts, searching.STEPS), len(active))
            is_best = losses <= (low := np.minimum(losses.min(axis=1), lowest[active]))[:, None] * (
                1 + searching.NO_GAIN
            )
            has_gained = low < lowest[active] * (1 - searching.NO_GAIN)
            best[active[has_gained]] = ends[np.arange(len(active)), is_best.argmax(axis=1)][has_gained]
            met[active] = (
                np.where(has_gained, 0, met[active])
                + is_best[:, lent.shape[1] if number else 1 :].sum(axis=1)
                + (has_gained & is_best[:, 0])
            )
            lowest[active] = low
            if not model.nonlinear or not len(active := active[has_gained | (met[active] < 2) & (number < 2)]):
                break
        ends = trials.refined(self._placed(best[:, None], which), searching.LAST_STEPS).points
        best, fits = ends[:, ~is_place(self._whole)], self._fit_and_slopes(ends)[0]
        is_in_doubt = np.array(
            [
                bool(model.nonlinear) and met[k] < 2 and is_plainly_not_noise(own, fits[k, : own.points])
                for k, own in enumerate(problems)
            ]
        )
        for k in np.flatnonzero(is_in_doubt)[:_MAX_SEARCHED_ALONE]:
            alone = searching.search(problems[k], self.execution)
            best[k] = (
                alone.leaders.points[0] if alone.leaders.losses[0] < lowest[k] * (1 - searching.NO_GAIN) else best[k]
            )
            is_in_doubt[k] = alone.record["doubt"]
        is_sound = np.isfinite(best).all(axis=1)
        scale = float(np.var(problems[0].data[1] / (problems[0].data[2:] or [1])[0]))
        best[is_sound] = (
            simplest_form(structure_of(problems[0]), Centring(), best[is_sound], scale)
            if self._share_x(problems)
            else best[is_sound]
        )
        return best, is_in_doubt

    @staticmethod
    def _share_x(problems: list[Problem]) -> bool:
        """If not, an alias in one would be no alias in another."""
        return not structure_of(problems[0]).waves or all(
            np.array_equal(p.data[0], problems[0].data[0]) for p in problems
        )

    @cached_property
    def _plain(self) -> Evaluator:
        return Evaluator.of(plain_slopes(self._whole), RUNS)

    def _fit_and_slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._plain.map(fit_and_slopes, points, copies=points.shape[1])

    def described(self, points: np.ndarray, absolute_sigma: bool) -> Rows:
        every, trials = np.arange(len(points)), Trials(self._whole, self.execution)
        whole = self._placed(points[:, None], every)
        rows = self._described(trials, whole, absolute_sigma)
        stuck = np.flatnonzero(rows["status"] == Status.UNRESOLVED)
        if len(stuck) and trials.evaluator.objective.may_have_kinks and not trials.evaluator.objective.has_solver:
            one = Trials(one_series(self.problem, self.numbers[stuck[0]]), self.execution)
            whole[stuck] = trials.polished(whole[stuck], one.scales_at(points[stuck[0]])).points
            for name, values in self._described(trials, whole[stuck], absolute_sigma, is_polished=True).items():
                rows[name][stuck] = values
        return rows

    def _described(self, trials: Trials, whole: np.ndarray, absolute_sigma: bool, is_polished: bool = False) -> Rows:
        problem, misfit, (y, sigma) = self.problem, misfit_of(self.problem.loss), targets_of(self._whole)
        width, extra, free = self._plain.cost, is_place(self._whole), np.flatnonzero(problem.is_free)

        @np.errstate(all="ignore")
        def block(index: np.ndarray) -> Rows:
            points, (first, count, weight) = whole[index][:, ~extra], whole[index][:, extra].T
            rows, losses = first.astype(int)[:, None] + np.arange(width), trials.losses(whole[index])
            is_real, moves = np.arange(width) < count[:, None], is_moving(problem, points)[:, free]
            own_y = y.take(rows, mode="clip")
            own_sigma = np.where(is_real, 1 if sigma is None else sigma.take(rows, mode="clip"), np.inf)
            fit, slopes = self._fit_and_slopes(whole[index])
            slopes = slopes * (moves / np.sqrt(weight * width / count)[:, None])[:, None]
            spread = covariance_from(misfit, slopes, fit, own_y, own_sigma, absolute_sigma)
            pulls = np.nan_to_num((fit - own_y) * own_sigma / misfit.equivalent_sigma(fit, own_y, own_sigma) ** 2)
            step = np.linalg.norm(pulls[:, None] @ slopes @ spread.root, axis=(1, 2)) / spread.dispersion
            is_exact = np.abs((fit - own_y) * is_real).max(axis=1) <= _EXACT * np.abs(own_y).max(axis=1)
            is_still = (step < _CONVERGED) | is_exact | is_polished | bool(problem.penalty)
            is_minimum = is_still & (count - spread.freedom == moves.sum(axis=1))
            matrix, errors = np.zeros((len(index), points.shape[1], points.shape[1])), np.full(points.shape, np.nan)
            has_errors = (is_minimum & (not problem.penalty))[:, None]
            matrix[:, free[:, None], free] = np.where(has_errors[:, None], spread.matrix, np.nan)
            errors[:, free] = np.where(has_errors & moves, spread.errors, np.nan)
            status = np.select([np.isinf(losses), is_minimum], [Status.DIVERGED, Status.MINIMUM], Status.UNRESOLVED)
            return {
                **{"minimum_params": points, "minimum_loss": losses, "minimum_errors": errors, "covariance": matrix},
                **criteria(misfit, losses, count, spread.freedom),
                "status": status.astype(np.int8),
            }

        work = Work(block, max(_SLOPES // (width * len(free)) // 8, 1), 64 * width * len(free), "Measuring errors")
        return work.rows(Axes({"series": np.arange(len(whole))}), self.execution)
