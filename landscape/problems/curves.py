"""Least-squares fits of a model to points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from landscape.errors import InputError, listing
from landscape.problems import functions
from landscape.problems.expression import Formula, Node
from landscape.problems.parse import parse
from landscape.problems.problem import Problem

SINUSOID = "a*sin(b*x + c) + d"


@dataclass(frozen=True)
class LeastSquares:
    """The mean squared residual over a batch `(x, y)`, or `(x, y, sigma)` with each residual divided by its sigma."""

    model: Formula | functions.Function

    def residuals(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        x, y, *sigma = batch
        residuals = self.model(params, x) - y
        return residuals / sigma[0] if sigma else residuals

    def __call__(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return jnp.mean(self.residuals(params, batch) ** 2)


def tree_of(loss: Callable[..., Any]) -> Node | None:
    """The model's formula, if this is the loss of a curve that has one."""
    return loss.model.tree if isinstance(loss, LeastSquares) and isinstance(loss.model, Formula) else None


def curve(
    model: str | Callable[..., Any],
    x: ArrayLike,
    y: ArrayLike,
    start: Mapping[str, float] | None = None,
    *,
    sigma: ArrayLike | None = None,
) -> Problem:
    """Fit a formula, or a JAX function `f(params, x)` or `f(x, a, b, ...)`, to points.

    A parameter that `start` leaves out starts at 1.

    >>> curve("a*exp(-x/tau)", [0, 1, 2], [2.0, 1.2, 0.7], start={"tau": 5}).start
    {'a': 1.0, 'tau': 5.0}
    """
    start, data = dict(start or {}), _columns(x, y, sigma)
    if isinstance(model, str):
        if data[0].ndim > 1:
            raise InputError(f"A formula takes a one-dimensional x, and this one has shape {data[0].shape}.")
        tree = parse(model)
        params: dict[str, Any] = dict.fromkeys(set(tree.names()) - {"x"}, 1.0)
        fitted: Formula | functions.Function = Formula(tree)
        if "x" not in tree.names() and len(params) > 1:
            raise InputError(f"The formula {model!r} does not use x, the data. It has only {listing(sorted(params))}.")
    elif callable(model):
        function, names = functions.adapt(model, start)
        params = dict.fromkeys(names, 1.0) | {name: np.asarray(start[name], float) for name in names if name in start}
        scalars = not any(map(np.ndim, params.values()))
        lifted = functions.as_tree(function, params, data[0])
        fitted = Formula(lifted) if lifted and scalars else function
        start = {name: value for name, value in start.items() if not np.ndim(value)}
    else:
        raise InputError(f"A model is a formula or a function, not {type(model).__name__}.")
    title = " ".join(model.split()) if isinstance(model, str) else getattr(model, "__name__", "model").strip("<>")
    unset = frozenset(name for name, value in params.items() if not np.ndim(value))
    return Problem(LeastSquares(fitted), params, data, name=title, unset=unset).start_at(start)


def sinusoid(x: ArrayLike | None = None, y: ArrayLike | None = None, *, sigma: ArrayLike | None = None) -> Problem:
    """Fit `a*sin(b*x + c) + d` from a = b = 1, c = d = 0. The default data is sin(x) at x = −10, −9.8, … 9.8.

    >>> sinusoid().start
    {'a': 1.0, 'b': 1.0, 'c': 0.0, 'd': 0.0}
    """
    start = {"a": 1, "b": 1, "c": 0, "d": 0}
    if x is not None and y is not None:
        return replace(curve(SINUSOID, x, y, start, sigma=sigma), unset=frozenset(start))
    if x is not None or y is not None:
        raise InputError("Give both x and y, or neither.")
    grid = 0.2 * np.arange(-50, 50)
    problem = curve(SINUSOID, grid, np.sin(grid), start, sigma=sigma)
    return replace(problem, labels=("x", "sin(x)"), ranges={"a": (0.1, 2), "b": (0.05, 3)})


def _columns(x: ArrayLike, y: ArrayLike, sigma: ArrayLike | None) -> tuple[np.ndarray, ...]:
    columns: dict[str, np.ndarray] = {}
    for role, given in ({"x": x, "y": y} | ({} if sigma is None else {"sigma": sigma})).items():
        try:
            if np.asarray(given).dtype.kind in "cmM":
                raise TypeError
            values: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
        except (TypeError, ValueError):
            raise InputError(f"{role} must hold real numbers.") from None
        if not np.isfinite(values).all():
            place = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
            raise InputError(f"{role}[{place}] is NaN or infinite. Remove that point.")
        columns[role] = values
    if columns["y"].ndim != 1 or columns["x"].shape[:1] != columns["y"].shape or not columns["y"].size:
        raise InputError(
            f"x and y need one value for each point, and have shapes {columns['x'].shape} and {columns['y'].shape}."
        )
    if sigma is not None:
        if columns["sigma"].shape not in ((), columns["y"].shape) or (columns["sigma"] <= 0).any():
            raise InputError("sigma needs one value above zero for each point.")
        columns["sigma"] = np.broadcast_to(columns["sigma"], columns["y"].shape)
    return tuple(columns.values())
