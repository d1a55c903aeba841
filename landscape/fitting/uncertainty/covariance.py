"""The covariance of a curve's parameters, from the slopes of its residuals."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from landscape.errors import InputError, option
from landscape.fitting.residuals import fitted
from landscape.problems.curves import LeastSquares, misfit_of, targets_of
from landscape.problems.misfits import SQUARES, Misfit
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator

_RANK = 1e-12  # of the greatest singular value. A smaller one is a loose direction


class Covariance(NamedTuple):
    """Each field may have a leading axis of series."""

    root: np.ndarray
    """Its product with its transpose is the covariance. It keeps the digits that a sum over that would lose."""
    dispersion: Any
    """By which the sum of the rows' losses rises at one standard error."""
    freedom: Any

    @property
    def matrix(self) -> np.ndarray:
        return self.root @ self.root.swapaxes(-1, -2)

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt((self.root**2).sum(axis=-1))


def plain_slopes(problem: Problem) -> Problem:
    """One whose residuals are the model's own values, less y, over any sigma."""
    assert isinstance(problem.loss, LeastSquares)
    return replace(problem, loss=replace(problem.loss, misfit=SQUARES))


@np.errstate(all="ignore")
def covariance_from(
    misfit: Misfit, slopes: np.ndarray, fit: np.ndarray, y: np.ndarray, sigma: np.ndarray, absolute_sigma: bool
) -> Covariance:
    """`slopes` are over sigma, by row and parameter. A row whose sigma is infinite does not count."""
    rows, is_sound = np.isfinite(sigma).sum(axis=-1), np.isfinite(slopes).all(axis=(-1, -2))
    spread = misfit.information(fit, y, sigma, np.maximum(rows - slopes.shape[-1], 1)).sigma
    if spread is not sigma:
        slopes = slopes * np.nan_to_num(sigma / spread)[..., None]
    factor = np.linalg.qr(slopes if is_sound.all() else np.where(is_sound[..., None, None], slopes, 0), mode="r")
    size = np.maximum(np.abs(factor).max(axis=-2, keepdims=True), 1e-290)
    _, strengths, directions = np.linalg.svd(np.nan_to_num(factor / size), full_matrices=False)
    kept = strengths > _RANK * strengths[..., :1]
    freedom = rows - kept.sum(axis=-1)
    dispersion = (
        1.0 + 0 * rows if absolute_sigma else misfit.information(fit, y, sigma, np.maximum(freedom, 1)).dispersion
    )
    scale = np.where(is_sound & (freedom > 0), np.sqrt(dispersion), np.nan)[..., None]
    root = (directions / size).swapaxes(-1, -2) * (np.where(kept, 1 / strengths, 0) * scale)[..., None, :]
    return Covariance(root, dispersion, freedom)


def covariance_at(problem: Problem, point: np.ndarray, absolute_sigma: bool = False) -> Covariance:
    """Over all the parameters. Those that are fixed or on a bound have none, and get zeros."""
    (y, sigma), moves = targets_of(problem), is_moving(problem, point)
    slopes = Evaluator.of(plain_slopes(problem), 1).jacobian(point)[:, moves[problem.is_free]]
    root, sigma = np.zeros((len(point), min(moves.sum(), len(y)))), np.ones_like(y) if sigma is None else sigma
    if not moves.any():
        return Covariance(root, np.nan, len(y))
    found = covariance_from(misfit_of(problem.loss), slopes, fitted(problem, point), y, sigma, absolute_sigma)
    root[moves] = found.root
    return found._replace(root=root)


def is_moving(problem: Problem, points: np.ndarray) -> np.ndarray:
    return problem.is_free & (points > problem.limits[0]) & (points < problem.limits[1])


def check_confidence(confidence: float) -> None:
    if not (isinstance(confidence, Real) and 0 < confidence < 1):
        raise InputError(f"{option('confidence')} is a chance between 0 and 1, such as 0.95, not {confidence!r}.")


def critical_value(confidence: float, freedom: Any, is_noise_known: bool) -> Any:
    """In standard errors. With the noise estimated, it is Student's."""
    from scipy.special import ndtri, stdtrit  # slow to import

    return ndtri((1 + confidence) / 2) + 0 * freedom if is_noise_known else stdtrit(freedom, (1 + confidence) / 2)


def criteria(misfit: Misfit, loss: Any, rows: Any, freedom: Any) -> dict[str, Any]:
    """Akaike's and Schwarz's are those of lmfit."""
    deviance, count = misfit.deviance(loss, rows), rows - freedom
    return {
        "chi_squared": loss * rows,
        "degrees_of_freedom": freedom,
        "aic": deviance + 2 * count,
        "bic": deviance + np.log(rows) * count,
    }
