"""What a fit's residuals show: whether they are noise, and which rows dominate them."""

import numpy as np

from landscape.problems.curves import columns_of, misfit_of, targets_of
from landscape.problems.misfits import scatter_of, weighted
from landscape.problems.points import in_order
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator

_LAGS = 6  # a wave of a few rows to the turn does not show in neighbours alone
_PLAINLY = 3.5  # deviations of a correlation from that of noise
_SLIGHT = 0.15  # a correlation that only very many rows would show
_EXACT = 1e-12  # of the data's variance: what rounding or a solver leaves
_OUTLYING = 5.0  # deviations of the bulk
_DOMINANT = 0.3  # of the loss
_FEW = 0.1  # of the rows


def fitted(problem: Problem, point: np.ndarray) -> np.ndarray:
    return Evaluator.of(problem, 1).predictions(point[None], problem.data[0])[0]


def residuals_of(problem: Problem, fit: np.ndarray) -> np.ndarray:
    """Each divided by its sigma or, for counts, by its own error."""
    y, sigma = targets_of(problem)
    misfit = misfit_of(problem.loss)
    return -weighted(fit, y, misfit.equivalent_sigma(fit, y, sigma) if misfit.has_known_noise else sigma)


@np.errstate(all="ignore")
def unexplained(problem: Problem, fit: np.ndarray) -> float:
    """The loss, as a share of that of a constant."""
    (y, sigma), terms = targets_of(problem), misfit_of(problem.loss).terms
    level = np.average(y, weights=None if sigma is None else sigma**-2.0)
    return float(np.nan_to_num(terms(fit, y, sigma, np).sum() / terms(level + 0 * y, y, sigma, np).sum()))


@np.errstate(all="ignore")
def is_plainly_not_noise(problem: Problem, fit: np.ndarray) -> bool:
    """Whether neighbouring residuals are alike. Their ranks are tried too, since one outlier can hide that."""
    if unexplained(problem, fit) < _EXACT:
        return False
    residuals = residuals_of(problem, fit)[in_order(columns_of(problem))]
    # The ranks of empty bins only follow the fit.
    tamed = residuals.clip(-3, 3) if misfit_of(problem.loss).has_known_noise else residuals.argsort().argsort()
    both = np.stack([residuals, tamed])
    both = (both - both.mean(axis=1, keepdims=True)) / both.std(axis=1, keepdims=True)
    lags = range(1, min(_LAGS, len(residuals) // 8) + 1)
    correlations = [np.abs((both[:, lag:] * both[:, :-lag]).mean(axis=1)).max() for lag in lags]
    return bool(max(correlations, default=0) > max(_PLAINLY / np.sqrt(len(residuals)), _SLIGHT))


@np.errstate(all="ignore")
def has_uneven_noise(problem: Problem, fit: np.ndarray) -> bool:
    """Whether the residuals plainly grow or shrink with the fit."""
    if misfit_of(problem.loss).has_known_noise or unexplained(problem, fit) < _EXACT:
        return False
    correlation = np.corrcoef(*(np.abs(values).argsort().argsort() for values in (residuals_of(problem, fit), fit)))[
        0, 1
    ]
    return bool(abs(correlation) > max(_PLAINLY / np.sqrt(len(fit)), 2 * _SLIGHT))


def dominant_rows(problem: Problem, fit: np.ndarray) -> tuple[np.ndarray, float]:
    """The few rows, worst first, that lie far outside the rest and make much of a sum of squares. Also their share."""
    residuals = np.abs(residuals_of(problem, fit))
    rows = np.flatnonzero(residuals > _OUTLYING * scatter_of(residuals))
    rows = rows[np.argsort(-residuals[rows])][: max(int(_FEW * len(residuals)), 1)]
    share = (residuals[rows] ** 2).sum() / max((residuals**2).sum(), 1e-300)
    return (rows, float(share)) if share > _DOMINANT and unexplained(problem, fit) > _EXACT else (rows[:0], 0.0)
