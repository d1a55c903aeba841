"""Least-squares fits of a model to points."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from landscape.errors import InputError, listing
from landscape.formulas.expression import Formula, Node, has_singular_rows
from landscape.formulas.parse import parse
from landscape.formulas.structure import Structure
from landscape.formulas.waves import Wave, waves_in
from landscape.problems import functions
from landscape.problems.capture import Captured
from landscape.problems.problem import Description, OwnLoss, Problem

SINUSOID = "a*sin(b*x + c) + d"


@dataclass(frozen=True)
class LeastSquares(OwnLoss):
    """The mean squared residual over a batch `(x, y)`, or `(x, y, sigma)` with each residual divided by its sigma."""

    model: Formula | Captured

    def residuals(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        x, y, *sigma = batch
        residuals = self.model(params, x) - y
        return residuals / sigma[0] if sigma else residuals

    def __call__(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return jnp.mean(self.residuals(params, batch) ** 2)


def formula_of(loss: Callable[..., Any]) -> Formula | None:
    """The model, if this is the loss of a curve that has a formula."""
    return loss.model if isinstance(loss, LeastSquares) and isinstance(loss.model, Formula) else None


def tree_of(loss: Callable[..., Any]) -> Node | None:
    return formula.tree if (formula := formula_of(loss)) else None


def columns_of(problem: Problem) -> dict[str, np.ndarray]:
    """A curve's inputs, by their names in its formula."""
    x = problem.data[0]
    return dict(x) if isinstance(x, Mapping) else {"x": x}


def waves_of(problem: Problem, with_fixed: bool = False) -> list[Wave]:
    """The formula's sinusoids in x, and the free parameters that set them."""
    tree = tree_of(problem.loss)
    return waves_in(tree, columns_of(problem), () if with_fixed else problem.fixed) if tree else []


def structure_of(problem: Problem) -> Structure:
    columns, targets = (columns_of(problem), problem.data[1:]) if is_curve(problem) else ({}, ())
    penalty = problem.penalty.tree if problem.penalty else None
    return Structure(tree_of(problem.loss), columns, targets, problem.start, problem.fixed, problem.bounds, penalty)


def is_curve(problem: Problem) -> bool:
    return isinstance(problem.loss, LeastSquares)


def check_fittable(problem: Problem) -> None:
    """Refuse data that cannot tell a curve's parameters apart, whatever they are."""
    rows, free = len(problem.data[1]), problem.layout.size - len(problem.fixed)
    if rows <= free:
        raise InputError(
            f"There are too few rows: {rows}, for {free} free parameters. A fit needs at least {free + 1}."
        )
    columns = columns_of(problem)
    if free > 1 and not any(np.ptp(column, axis=0).any() for column in columns.values()):
        value = next(iter(columns.values())).flat[0]
        raise InputError(
            f"{problem.description.labels[0]} is constant: it is {value:g} in every row, "
            "so no curve can be fitted along it."
        )


def curve(
    model: str | Callable[..., Any],
    x: ArrayLike | Mapping[str, ArrayLike] | pd.DataFrame,
    y: ArrayLike,
    start: Mapping[str, float] | None = None,
    *,
    sigma: ArrayLike | None = None,
) -> Problem:
    """A least-squares fit of a model to points.

    Args:
        model: A formula in x, or a JAX function `f(params, x)` or `f(x, a, b, ...)`.
        x: One value for each point. For a formula, it may be several columns by name.
        y: The values to fit.
        start: A parameter that it leaves out starts at 1.
        sigma: Each residual is divided by this.

    Returns:
        A `Problem` whose loss is the mean squared residual.

    >>> curve("a*exp(-x/tau)", [0, 1, 2], [2.0, 1.2, 0.7], start={"tau": 5}).start
    {'a': 1.0, 'tau': 5.0}
    """
    start, label = dict(start or {}), "x"
    if isinstance(model, str):
        tree = parse(model)
        given = {str(name): column for name, column in x.items()} if isinstance(x, Mapping | pd.DataFrame) else {"x": x}
        params: dict[str, Any] = dict.fromkeys(set(tree.names()) - given.keys(), 1.0)
        used = [name for name in given if name in tree.names()]
        if not used and (len(params) > 1 or list(given) != ["x"]):
            raise InputError(
                f"The formula {model!r} does not use {listing(list(given))}, the data. "
                f"It has only {listing(sorted(params))}."
            )
        checked = {name: _columns(given[name], y, sigma, name) for name in used or ["x"]}
        if wide := [data[0].shape for data in checked.values() if data[0].ndim > 1]:
            raise InputError(
                f"A formula takes one-dimensional columns, not shape {wide[0]}. Give several by name, as a dict."
            )
        data, label = next(iter(checked.values())), ", ".join(checked)
        if list(checked) != ["x"]:
            data = ({name: columns[0] for name, columns in checked.items()}, *data[1:])
        fitted: Formula | Captured = _formula(tree, params, data[0])
    elif callable(model):
        data = _columns(x, y, sigma)
        adapted, params = functions.adapt(model, start)
        function = Captured(adapted, params, data[0])
        scalars = not any(map(np.ndim, params.values()))
        lifted = functions.as_tree(function, params, data[0])
        fitted = _formula(lifted, params, data[0]) if lifted and scalars else function
        start = {name: value for name, value in start.items() if not np.ndim(value)}
    else:
        raise InputError(f"A model is a formula or a function, not {type(model).__name__}.")
    title = " ".join(model.split()) if isinstance(model, str) else getattr(model, "__name__", "model").strip("<>")
    unset = frozenset(name for name, value in params.items() if not np.ndim(value))
    description = Description(labels=(label, "y"))
    return Problem(LeastSquares(fitted), params, data, name=title, description=description, unset=unset).start_at(start)


def _formula(tree: Node, params: Mapping[str, Any], x: Any) -> Formula:
    """A row may be singular only for some signs of the parameters."""
    sizes = np.random.default_rng(0).uniform(0.6, 0.9, len(params))
    columns, signs = x if isinstance(x, Mapping) else {"x": x}, (1, -1, (-1) ** np.arange(len(params)))
    trials = (dict(zip(params, sign * sizes, strict=True)) | dict(columns) for sign in signs)
    return Formula(tree, guarded=any(has_singular_rows(tree, values) for values in trials))


def sinusoid(x: ArrayLike | None = None, y: ArrayLike | None = None, *, sigma: ArrayLike | None = None) -> Problem:
    """The fit of `a*sin(b*x + c) + d`, from a = b = 1 and c = d = 0.

    Args:
        x, y, sigma: As for `curve`. The default data is sin(x) at x = −10, −9.8, … 9.8.

    Returns:
        A `Problem`.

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
    description = Description(labels=("x", "sin(x)"), origin={"source": "sinusoid"})
    return replace(problem, description=description, ranges={"a": (0.1, 2), "b": (0.05, 3)})


def _columns(x: Any, y: ArrayLike, sigma: ArrayLike | None, x_name: str = "x") -> tuple[Any, ...]:
    columns: dict[str, np.ndarray] = {}
    for role, given in ({"x": x, "y": y} | ({} if sigma is None else {"sigma": sigma})).items():
        called = x_name if role == "x" else role
        try:
            if np.asarray(given).dtype.kind in "cmM":
                raise TypeError
            values: np.ndarray = np.ma.filled(np.ma.asarray(given, float), np.nan)
        except (TypeError, ValueError):
            raise InputError(f"{called} must hold real numbers.") from None
        if not np.isfinite(values).all():
            place = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0, 0]
            raise InputError(f"{called}[{place}] is NaN or infinite. Remove that point.")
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
