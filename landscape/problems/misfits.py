"""How much each row of a curve counts: least squares, Poisson's deviance, and the robust losses.

Each is the square of some residual, so that Levenberg–Marquardt serves them all.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from landscape.errors import InputError, listing, option

_DEVIATIONS_PER_MAD = 1.4826  # for normal noise
_STRONGEST = 0.1  # the share of the rows that count alike, so that one narrow peak does not set the noise
_NEAR = 0.1  # of (fit − y)/(fit + y), within which a deviance is summed as a series, since its terms cancel
_WALL = 100  # times as steep as the deviance of an empty bin, below a fit of zero


class Information(NamedTuple):
    """The covariance is `dispersion` times the inverse of JᵀJ, where each row of J is divided by its `sigma`."""

    sigma: np.ndarray
    dispersion: Any
    """By which the sum of the rows' losses rises at one standard error."""


@dataclass(frozen=True)
class Misfit:
    """Least squares, from which the others differ. Methods that take `xp` work in NumPy as well as in JAX."""

    name: ClassVar[str] = "squares"
    is_squares: ClassVar[bool] = True
    has_kinks: ClassVar[bool] = False
    has_known_noise: ClassVar[bool] = False
    """Whether the dispersion needs no estimate."""

    def terms(self, fit: Any, y: Any, sigma: Any, xp: Any = jnp) -> Any:
        """Each row's loss. Sigma may be None."""
        return weighted(fit, y, sigma) ** 2

    def residuals(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        """Their squares are the terms."""
        return weighted(fit, y, sigma)

    def signature(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        """As large as the residuals, and smooth in the fit. Minima are told apart by it."""
        return self.residuals(fit, y, sigma)

    def change(self, before: jax.Array, after: jax.Array, sigma: Any) -> jax.Array:
        """About what each row's loss would be after a move, if it had been fitted exactly before."""
        return self.terms(after, before, sigma)

    def equivalent_sigma(self, fit: np.ndarray | None, y: np.ndarray, sigma: Any) -> Any:
        """With which least squares has the same slopes at this fit, or is a first guess if there is none yet."""
        return sigma

    def information(self, fit: np.ndarray, y: np.ndarray, sigma: np.ndarray, freedom: Any) -> Information:
        """Rows lie along the last axis. One whose sigma is infinite does not count."""
        return Information(sigma, (weighted(fit, y, sigma) ** 2).sum(axis=-1) / freedom)

    def deviance(self, loss: Any, rows: Any) -> Any:
        """−2 log likelihood, but for a constant, with the size of the noise fitted too."""
        return rows * np.log(np.maximum(loss, 1e-250))

    def record(self) -> dict[str, Any]:
        return {"name": self.name}


@dataclass(frozen=True)
class Poisson(Misfit):
    """An empty bin would gain without end from a negative fit, so it meets a steep wall there."""

    has_empty_bins: bool
    name, is_squares, has_known_noise = "poisson", False, True

    @property
    def has_kinks(self) -> bool:  # type: ignore[override]
        return self.has_empty_bins

    def terms(self, fit: Any, y: Any, sigma: Any, xp: Any = jnp) -> Any:
        is_near, ratio, square = self._near(fit, y, xp)
        counted = xp.where(y > 0, y, 1)
        far = fit - y - y * xp.log(xp.where(y > 0, fit, 1) / counted)
        return xp.where(is_near, ratio * ratio * square, 2 * xp.where((y > 0) | (fit >= 0), far, -_WALL * fit))

    def residuals(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        is_near, ratio, square = self._near(fit, y, jnp)
        return jnp.where(is_near, ratio, jnp.sign(fit - y)) * _root(
            jnp.where(is_near, square, self.terms(fit, y, None))
        )

    def signature(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        return (fit - y) / jnp.sqrt(y + 1)

    def change(self, before: jax.Array, after: jax.Array, sigma: Any) -> jax.Array:
        return (after - before) ** 2 / (jnp.abs(before) + 1)

    @staticmethod
    def _near(fit: Any, y: Any, xp: Any) -> tuple[Any, Any, Any]:
        """Where the deviance is `ratio² × square`, and those two."""
        is_near = xp.abs(fit - y) < _NEAR * (fit + y)
        ratio = xp.where(is_near, fit - y, 0) / xp.where(is_near, fit + y, 1)
        series = 0.0
        for odd in range(17, 1, -2):
            series = series * ratio * ratio + 1 / odd
        return is_near, ratio, 2 * (fit + y - 2 * y * ratio * series)

    def equivalent_sigma(self, fit: np.ndarray | None, y: np.ndarray, sigma: Any) -> Any:
        variance = y + y.mean() if fit is None else np.fmax(fit, 1e-6 * y.mean())
        return np.sqrt(variance) * (1 if sigma is None else sigma)

    def information(self, fit: np.ndarray, y: np.ndarray, sigma: np.ndarray, freedom: Any) -> Information:
        """Fisher's."""
        return Information(self.equivalent_sigma(fit, y, sigma), np.ones(np.shape(freedom)))

    def deviance(self, loss: Any, rows: Any) -> Any:
        return loss * rows


@dataclass(frozen=True)
class Robust(Misfit):
    scale: float
    """The residual, in units of any sigma, at which a row begins to count for less."""
    is_estimated: bool
    is_squares = False
    tuning: ClassVar[float] = 1.0
    """The scale, in deviations of normal noise, that keeps 95% of the efficiency of least squares."""

    def terms(self, fit: Any, y: Any, sigma: Any, xp: Any = jnp) -> Any:
        return (residuals := weighted(fit, y, sigma)) ** 2 * self.share((residuals / self.scale) ** 2, xp)

    def residuals(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        return (residuals := weighted(fit, y, sigma)) * jnp.sqrt(self.share((residuals / self.scale) ** 2, jnp))

    def share(self, square: Any, xp: Any) -> Any:
        """Of its square that a residual counts for, from that square in units of the scale."""
        raise NotImplementedError

    def weights(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and the curvature of a row's loss, as shares of those of least squares."""
        raise NotImplementedError

    def equivalent_sigma(self, fit: np.ndarray | None, y: np.ndarray, sigma: Any) -> Any:
        if fit is None:
            return sigma
        return (1 if sigma is None else sigma) / np.sqrt(self.weights((weighted(fit, y, sigma) / self.scale) ** 2)[0])

    def information(self, fit: np.ndarray, y: np.ndarray, sigma: np.ndarray, freedom: Any) -> Information:
        """Huber's, for an M-estimator."""
        slopes, curvatures = self.weights(((residuals := weighted(fit, y, sigma)) / self.scale) ** 2)
        bend = np.where((mean := curvatures.mean(axis=-1, where=np.isfinite(sigma))) > 0, mean, np.nan)
        return Information(sigma / np.sqrt(bend)[..., None], ((slopes * residuals) ** 2).sum(axis=-1) / freedom / bend)

    def deviance(self, loss: Any, rows: Any) -> Any:
        return np.nan * loss

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "scale": self.scale, "estimated": self.is_estimated}


@dataclass(frozen=True)
class Huber(Robust):
    name, tuning = "huber", 1.345

    def share(self, square: Any, xp: Any) -> Any:
        beyond = xp.where(square > 1, square, 1)
        return (2 * xp.sqrt(beyond) - 1) / beyond

    def weights(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.maximum(square, 1) ** -0.5, 1.0 * (square <= 1)


@dataclass(frozen=True)
class Cauchy(Robust):
    name, tuning = "cauchy", 2.385

    def share(self, square: Any, xp: Any) -> Any:
        large = xp.where(square > 1e-4, square, 1)
        return xp.where(square > 1e-4, xp.log1p(large) / large, 1 - square * (1 / 2 - square * (1 / 3 - square / 4)))

    def weights(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return 1 / (1 + square), (1 - square) / (1 + square) ** 2


@dataclass(frozen=True)
class Absolute(Robust):
    """Its loss has no scale. That of the data only gives its signature and its weights their units."""

    name, has_kinks = "l1", True

    def terms(self, fit: Any, y: Any, sigma: Any, xp: Any = jnp) -> Any:
        return xp.abs(weighted(fit, y, sigma))

    def residuals(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        return jnp.sign(fit - y) * _root(self.terms(fit, y, sigma))

    def signature(self, fit: jax.Array, y: Any, sigma: Any) -> jax.Array:
        return weighted(fit, y, sigma) / self.scale**0.5

    def weights(self, square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (square + 1e-6) ** -0.5, 0 * square

    def information(self, fit: np.ndarray, y: np.ndarray, sigma: np.ndarray, freedom: Any) -> Information:
        density = np.vectorize(_density_at_zero, signature="(n),()->()")(weighted(fit, y, sigma), freedom)
        return Information(sigma / np.sqrt(density)[..., None], 0.25 / density)

    def deviance(self, loss: Any, rows: Any) -> Any:
        return 2 * super(Robust, self).deviance(loss, rows)

    def record(self) -> dict[str, Any]:
        return {"name": self.name}


SQUARES = Misfit()
_WITH_SCALE = {"huber": Huber, "cauchy": Cauchy}
NAMES = (SQUARES.name, Poisson.name, *_WITH_SCALE, Absolute.name)


def weighted(fit: Any, y: Any, sigma: Any) -> Any:
    return fit - y if sigma is None else (fit - y) / sigma


def _density_at_zero(residuals: np.ndarray, freedom: int) -> float:
    """From the spacing of those round the median, without those that a fit of least moduli passes through."""
    residuals, half = residuals[np.argsort(np.abs(residuals))[-freedom:]], min(1 / np.sqrt(freedom), 0.5)
    return 2 * half / max(np.ptp(np.quantile(residuals, [0.5 - half, 0.5 + half], method="weibull")), 1e-300)


def _root(value: jax.Array) -> jax.Array:
    """With no slope at zero, where it is infinite."""
    return jnp.where(value == 0, 0, jnp.sqrt(jnp.where(value == 0, 1, value)))


def scatter_of(residuals: np.ndarray, signal: np.ndarray | None = None) -> float:
    """The deviation of the bulk of them or, where most are zero, of the rest.

    Given the `signal` at each row, those that stand out count for more, since the fit rests on their noise.
    """
    weights = None if signal is None or not np.ptp(signal) else np.abs(signal - np.median(signal))
    weights = (
        None if weights is None else np.minimum(weights, np.quantile(weights, 1 - _STRONGEST)) + weights.mean() / 4
    )
    middle = np.quantile(np.abs(residuals), 0.5, weights=weights, method="inverted_cdf")
    return float(_DEVIATIONS_PER_MAD * middle or np.mean(np.abs(residuals)))


def check_choice(name: str, scale: float | None) -> None:
    if name not in NAMES:
        raise InputError(f"There is no loss {name!r}. Choose from {listing(NAMES)}.")
    if scale is not None and name not in _WITH_SCALE:
        raise InputError(f"{option('scale')} is for the losses {' and '.join(_WITH_SCALE)}, and this one is {name}.")
    if scale is not None and not (isinstance(scale, Real) and 0 < scale < np.inf):
        raise InputError(f"{option('scale')} must be a number above zero, not {scale!r}.")


def misfit_for(name: str, scale: float | None, y: np.ndarray, sigma: Any, roughness: Any) -> Misfit:
    """`roughness()` gives the data's noise, as far as its neighbouring rows show it."""
    if name == Poisson.name:
        if sigma is not None:
            raise InputError(f"Counts have their own errors, so the Poisson loss takes no {option('sigma')}.")
        if (y < 0).any():
            raise InputError(
                f"The Poisson loss takes counts, which cannot be negative, and y[{(y < 0).argmax()}] is "
                f"{y[y < 0][0]:g}. Give the counts as they were taken, and put any background in the model."
            )
        if not y.any():
            raise InputError("Every count is zero, so there is nothing to fit.")
        return Poisson(bool((y == 0).any()))
    if name == Absolute.name:
        return Absolute(scatter_of(weighted(np.median(y), y, sigma)) or 1.0, False)
    if kind := _WITH_SCALE.get(name):
        return kind(float(scale or kind.tuning * roughness() or 1.0), scale is None)
    return SQUARES
