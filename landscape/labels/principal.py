"""A Hessian's principal directions, whatever the parameters' units."""

from typing import NamedTuple

import numpy as np

from landscape.kernels.settle import NO_CURVATURE, Scales
from landscape.labels.tolerances import LIKELY

_WEAK = 1e-8  # half of float64's digits
_ROUNDING = 1e-13  # of an eigenvalue, with a unit diagonal
_FAINT = 2 * NO_CURVATURE  # so that it takes in every direction which the flow has ignored


class Principal(NamedTuple):
    """One entry for each direction."""

    values: np.ndarray
    """With a unit diagonal, which lets their signs be trusted however unlike the units are."""
    moves: np.ndarray
    """Each moves some parameter by its own size, and none by more."""
    curvatures: np.ndarray
    """Along the moves."""
    null: np.ndarray


def weak(scales: Scales) -> float:
    """With a unit diagonal, an eigenvalue below this may be only the error of the point, or of its residuals."""
    return max(_WEAK, LIKELY * float(scales.grain / np.sqrt(scales.loss)))


def principal_directions(hessians: np.ndarray) -> Principal:
    """For Hessians over the parameters' own size, as shares of the loss's scale."""
    hessians = np.nan_to_num(hessians)
    balance = (np.abs(np.diagonal(hessians, axis1=-2, axis2=-1))[..., None, :] + NO_CURVATURE) ** -0.5
    values, vectors = np.linalg.eigh(hessians * balance * balance.swapaxes(-2, -1))
    moves = vectors.swapaxes(-2, -1) * balance
    reach = 1 / np.abs(moves).max(axis=-1)
    curvatures = values * reach**2
    null = (np.abs(values) < _ROUNDING) | (np.abs(curvatures) < _FAINT)
    return Principal(values, moves * reach[..., None], curvatures, null)
