"""A loop of curve_fit, apart from the benchmark so that its worker processes import no more than they need."""

import warnings

import numpy as np
from scipy.optimize import curve_fit


def _sinusoid(x, a, b, c, d):
    return a * np.sin(b * x + c) + d


def _slopes(x, a, b, c, d):
    cosine = a * np.cos(b * x + c)
    return np.array([np.sin(b * x + c), cosine * x, cosine, np.ones_like(x)])


def final_losses(data: tuple[np.ndarray, np.ndarray], with_jacobian: bool, starts: np.ndarray) -> np.ndarray:
    """NaN where curve_fit gives up."""
    losses, options = np.full(len(starts), np.nan), {"jac": _slopes, "col_deriv": True} if with_jacobian else {}
    with warnings.catch_warnings(action="ignore"):
        for place, start in enumerate(starts):
            try:
                found = curve_fit(_sinusoid, *data, start, check_finite=False, **options)[0]
            except RuntimeError:
                continue
            losses[place] = np.mean((_sinusoid(data[0], *found) - data[1]) ** 2)
    return losses
