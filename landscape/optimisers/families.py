"""One record for each family of optimisers. The rest of the package asks these, and never which optimiser it has."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from landscape.optimisers.levenberg_marquardt import LinearModel
from landscape.results.stability import stability_limit

MAX_DEFAULT_STEPS = 100_000  # which bounds the cost of a tiny rate
_FLOW_TIME = 10  # that the default steps span, as rate × steps
_MEMORIES = 40  # of the momentum, each 1/(1 − ρ) steps long, in which its ringing dies away
_MIN_STEPS, _MIN_AUTOMATIC_STEPS = 1000, 200  # an automatic rate is near its limit, and so gets there sooner
_LINE_SEARCH_STEPS = 100  # a smooth problem takes a few dozen
_ADAPTIVE_RATE = 0.02  # in the parameters' own units


class ScaledLoss(Protocol):
    """The loss on one batch, as an optimiser sees it. The last item of a tuple says whether the gradient is finite."""

    @property
    def is_approximate(self) -> bool:
        """Whether a NaN may only mean that this form of the loss is out of its range."""

    def value(self, position: Any) -> jax.Array: ...

    def trial_value(self, position: Any) -> jax.Array:
        """The value even where few of its digits are right."""

    def gradient(self, position: Any) -> tuple[Any, jax.Array]: ...

    def linearise(self, position: Any) -> tuple[jax.Array, Any, LinearModel, jax.Array]: ...


class Update(NamedTuple):
    updates: Any
    state: Any
    is_finite: jax.Array


def _gradient_step(optimizer: Any, extras: Collection[str], loss: ScaledLoss, position: Any, state: Any) -> Update:
    gradient, is_finite = loss.gradient(position)
    offered = {"grad": gradient, "value_fn": loss.value, "obj_fn": loss.value}
    offered["grad_fn"] = lambda at, *_: jax.grad(loss.value)(at)
    wanted = {name: loss.value(position) if name == "value" else offered[name] for name in extras}
    updates, state = optimizer.update(gradient, state, position, **wanted)
    return Update(updates, state, is_finite)


def _least_squares_step(optimizer: Any, _: Collection[str], loss: ScaledLoss, position: Any, state: Any) -> Update:
    value, gradient, model, is_finite = loss.linearise(position)
    updates, state = optimizer.update(gradient, state, position, value=value, value_fn=loss.trial_value, local=model)
    # An approximate loss's NaN is no verdict on a trial, so the run must be made again with the exact one.
    return Update(updates, state, is_finite & ~state.met_nan if loss.is_approximate else is_finite)


def steps_for(learning_rate: np.ndarray, momentum: np.ndarray, fewest: int = _MIN_STEPS) -> np.ndarray:
    """Rounded up to 1, 2 or 5 times a power of ten, so that runs at nearby rates can share tiles.

    >>> steps_for(np.array([0.1, 0.01, 0.003, 1e-6]), np.zeros(4)).tolist()
    [1000, 1000, 5000, 100000]
    """
    wanted = np.maximum(_FLOW_TIME / learning_rate, _MEMORIES / np.maximum(1 - momentum, 1e-3))
    counts = np.outer(10 ** np.arange(2, 6), [1, 2, 5]).ravel()
    return counts[np.searchsorted(counts, np.clip(wanted * (1 - 1e-9), fewest, MAX_DEFAULT_STEPS))]


def next_steps(steps: np.ndarray) -> np.ndarray:
    """The steps of a run's next try, when it has not yet earned a label."""
    return np.minimum(10 * steps, MAX_DEFAULT_STEPS)


def _descent_steps(rate: np.ndarray, momentum: np.ndarray, calm: np.ndarray | None) -> np.ndarray:
    if calm is None:
        return steps_for(rate, momentum)
    return steps_for(calm * _FLOW_TIME / _MIN_AUTOMATIC_STEPS, momentum, _MIN_AUTOMATIC_STEPS)


@dataclass(frozen=True)
class Family:
    """`calm` is the factor by which a run's minibatches call for smaller steps. It is None for a user's own rate."""

    name: str
    step: Callable[[Any, Collection[str], ScaledLoss, Any, Any], Update] = field(compare=False)
    default_steps: Callable[[np.ndarray, np.ndarray, np.ndarray | None], np.ndarray] = field(compare=False)
    """From each run's rate, momentum and calm."""
    automatic_rate: Callable[[float, np.ndarray], np.ndarray] = field(compare=False)
    """From the inverse of the greatest known curvature, and each run's calm."""
    is_done: Callable[[Any], jax.Array] | None = field(default=None, compare=False)
    """From its state, whether further steps would change nothing. None if it cannot tell."""
    stability_limit: Callable[[Any, Any, bool], Any] | None = field(default=None, compare=False)
    follows_flow: bool = False
    """Whether small steps trace the gradient flow."""
    is_monotone: bool = False
    """Whether it finds its own step lengths, and never raises the loss."""
    is_scale_free: bool = False
    """Whether the parameters' units make no difference to it."""
    needs_residuals: bool = False
    """Whether it takes only a curve, and all of its data at each step."""


GRADIENT_DESCENT = Family(
    "gradient descent",
    _gradient_step,
    _descent_steps,
    automatic_rate=lambda stable, calm: stable * calm,
    stability_limit=stability_limit,
    follows_flow=True,
)
ADAPTIVE = Family(
    "adaptive",
    _gradient_step,
    default_steps=lambda rate, momentum, _: steps_for(rate, momentum),
    automatic_rate=lambda _, calm: _ADAPTIVE_RATE * np.sqrt(calm),
)
LINE_SEARCH = Family(
    "line search",
    _gradient_step,
    default_steps=lambda rate, *_: np.full(len(rate), _LINE_SEARCH_STEPS),
    automatic_rate=lambda _, calm: np.sqrt(calm),
    is_monotone=True,
)
LEAST_SQUARES = replace(
    LINE_SEARCH,
    name="least squares",
    step=_least_squares_step,
    is_done=lambda state: state.finished,
    is_scale_free=True,
    needs_residuals=True,
)
FAMILIES = (GRADIENT_DESCENT, ADAPTIVE, LINE_SEARCH, LEAST_SQUARES)
