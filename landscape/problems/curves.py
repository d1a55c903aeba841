"""Fits of a model to points."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from landscape.errors import InputError, listing
from landscape.formulas.expression import PART, Formula, Node, column_of, has_singular_rows, is_label, name
from landscape.formulas.groups import coded, expanded, labels_of, members_of, picks
from landscape.formulas.parse import parse
from landscape.formulas.structure import Structure
from landscape.formulas.waves import Wave, waves_in
from landscape.problems import functions
from landscape.problems.capture import Captured
from landscape.problems.misfits import SQUARES, Misfit, Poisson, Robust, check_choice, misfit_for
from landscape.problems.points import by_name, numbers, points_from, roughness
from landscape.problems.problem import Description, OwnLoss, Problem

SINUSOID = "a*sin(b*x + c) + d"
SINUSOID_START = {"a": 1.0, "b": 1.0, "c": 0.0, "d": 0.0}


@dataclass(frozen=True)
class LeastSquares(OwnLoss):
    """The mean squared residual over a batch `(x, y)`, or `(x, y, sigma)`. The `misfit` says what a residual is."""

    model: Formula | Captured
    misfit: Misfit = SQUARES

    def rows_visited(self, rows: int) -> int:
        return rows

    def compared(self, params: Any, batch: tuple[Any, ...]) -> tuple[Any, Any, Any]:
        """The fit, y, and any sigma."""
        x, y, *sigma = batch
        return self.model(params, x), y, sigma[0] if sigma else None

    def residuals(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return self.misfit.residuals(*self.compared(params, batch))

    def __call__(self, params: Any, batch: tuple[Any, ...]) -> jax.Array:
        return jnp.mean(self.misfit.terms(*self.compared(params, batch)))


def misfit_of(loss: Callable[..., Any]) -> Misfit:
    assert isinstance(loss, LeastSquares)
    return loss.misfit


def squared_tree(loss: Callable[..., Any]) -> Node | None:
    """The formula, if the loss is a quadratic in its values."""
    return tree if (tree := tree_of(loss)) and misfit_of(loss).is_squares else None


def targets_of(problem: Problem) -> tuple[np.ndarray, np.ndarray | None]:
    """A curve's y, and any sigma."""
    _, y, *sigma = problem.data
    return y, sigma[0] if sigma else None


def as_squares(problem: Problem, fit: np.ndarray | None = None) -> Problem:
    """The least-squares problem that is like this one near a fit, which is given by its values at the rows."""
    if not isinstance(problem.loss, LeastSquares) or problem.loss.misfit.is_squares:
        return problem
    sigma = problem.loss.misfit.equivalent_sigma(fit, *(targets := targets_of(problem)))
    data = problem.data[0], targets[0], np.ones_like(targets[0]) if sigma is None else sigma
    return replace(problem, loss=replace(problem.loss, misfit=SQUARES), data=data)


def with_scale(problem: Problem, scale: float) -> Problem:
    """Where a robust loss has an estimated scale, with this other estimate."""
    loss = problem.loss
    if not (isinstance(loss, LeastSquares) and isinstance(loss.misfit, Robust) and loss.misfit.is_estimated and scale):
        return problem
    return replace(problem, loss=replace(loss, misfit=replace(loss.misfit, scale=float(scale))))


def one_series(problem: Problem, number: int) -> Problem:
    assert problem.series is not None
    rows = problem.series.rows(number)
    own = replace(problem, data=jax.tree.map(lambda column: column[rows], problem.data), series=None)
    if not isinstance(misfit := misfit_of(own.loss), Robust):
        return own
    return with_scale(own, misfit.tuning * roughness(columns_of(own), *targets_of(own)))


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
    _check_groups(problem)
    if free > 1 and not any(np.ptp(column, axis=0).any() for key, column in columns.items() if key != PART):
        value = next(iter(columns.values())).flat[0]
        raise InputError(
            f"{problem.description.labels[0]} is constant: it is {value:g} in every row, "
            "so no curve can be fitted along it."
        )


def _check_groups(problem: Problem) -> None:
    chosen = picks(tree_of(problem.loss))
    for key, column in columns_of(problem).items():
        alike = [pick for pick in chosen if pick.arguments[0].value == key]
        for group, own in enumerate(zip(*map(members_of, alike), strict=True)):
            if (rows := np.count_nonzero(column == group)) <= len(free := sorted(set(own) - problem.fixed)) and free:
                raise InputError(
                    f"The group {column_of(key)} = {labels_of(alike[0])[group]} has too few rows: {rows}, for its own "
                    f"{listing(free)}. It needs at least {len(free) + 1}. Leave it out, or join it to another."
                )


def name_rows(problem: Problem, rows: np.ndarray) -> str:
    """In the user's terms, with the inputs at the first of them."""
    columns = columns_of(problem)
    rows = pd.unique(rows % (len(problem.data[1]) // (1 + (PART in columns))))
    at = ", ".join(f"{key} = {column[rows[0]]}" for key, column in columns.items() if not is_label(key))
    return f"row {listing((rows + 1).tolist(), 4)} of the data, counted from 1 ({at})"


def curve(
    model: str | Callable[..., Any],
    x: ArrayLike | Mapping[str, ArrayLike] | pd.DataFrame,
    y: ArrayLike,
    start: Mapping[str, float] | None = None,
    *,
    sigma: ArrayLike | None = None,
    loss: str = "squares",
    scale: float | None = None,
    each: ArrayLike | None = None,
) -> Problem:
    """The fit of a model to points.

    Args:
        model: A formula in x, or a JAX function `f(params, x)` or `f(x, a, b, ...)`. It may solve a differential
            equation, with diffrax or with JAX's `odeint`.
        x: One value for each point. For a formula, it may be several columns by name, and one that it uses as in
            `a[run]` may be text.
        y: The values to fit, which are complex for a complex model. A two-dimensional one has a series in each row,
            or in each column of a DataFrame, and NaN for a value that is missing.
        start: A parameter that it leaves out starts at 1.
        sigma: Each residual is divided by this.
        loss: "squares", "poisson" for the deviance of counts, or the robust "huber", "cauchy" or "l1".
        scale: For huber and cauchy, the residual beyond which a row counts for less. By default it is estimated.
        each: For each point, the series that it belongs to. Only `fit` takes several series.

    Returns:
        A `Problem` whose loss is the mean over the rows.

    >>> curve("a*exp(-x/tau)", [0, 1, 2], [2.0, 1.2, 0.7], start={"tau": 5}).start
    {'a': 1.0, 'tau': 5.0}
    >>> list(curve("a[run]*x", {"x": [1, 2, 1, 2], "run": ["cold", "cold", "hot", "hot"]}, [1, 2, 3, 6]).start)
    ['a[cold]', 'a[hot]']
    """
    check_choice(loss, scale)
    start = dict(start or {})
    if isinstance(model, str):
        tree, columns = _with_inputs(model, x)
    elif callable(model):
        columns = {"x": numbers(x, "x")}
    else:
        raise InputError(f"A model is a formula or a function, not {type(model).__name__}.")
    points, series = points_from(columns, y, sigma, each)
    first = points if series is None else points.take(series.rows(int(series.counts.argmax())))
    if isinstance(model, str):
        if wide := [column.shape for column in points.columns.values() if column.ndim > 1]:
            raise InputError(
                f"A formula takes one-dimensional columns, not shape {wide[0]}. Give several by name, as a dict."
            )
        functions.check_both_complex(tree.is_complex, PART in points.columns)
        params = _parameters_of(tree, columns)
        tree = Node("component", (name(PART), tree)) if tree.is_complex else tree
        fitted: Formula | Captured = _formula(tree, params, points.x)
    else:
        adapted, params = functions.adapt(model, start)
        fitted = function = functions.captured_model(adapted, params, first.x)
        if not any(map(np.ndim, params.values())) and (lifted := functions.as_tree(function, params, first.x)):
            fitted = _formula(lifted, params, points.x)
        start = {key: value for key, value in start.items() if not np.ndim(value)}
    if loss == Poisson.name and PART in points.columns:
        raise InputError("The Poisson loss takes counts, and y is complex.")
    misfit = misfit_for(loss, scale, points.y, points.sigma, lambda: roughness(*first[:3]))
    return Problem(
        LeastSquares(fitted, misfit),
        params,
        points.data,
        name=" ".join(model.split()) if isinstance(model, str) else getattr(model, "__name__", "model").strip("<>"),
        description=Description(labels=(", ".join(key for key in columns if not is_label(key)) or "x", "y")),
        unset=frozenset(key for key, value in params.items() if not np.ndim(value)),
        series=series,
    ).start_at(start)


def _with_inputs(model: str, x: Any) -> tuple[Node, dict[str, np.ndarray]]:
    """The formula, with a parameter for each group, and the columns that it uses."""
    names = list(dict.fromkeys((tree := parse(model)).names()))
    given = by_name(x)
    columns, labels = {key: numbers(given[key], key) for key in given if key in names}, {}
    for key in filter(is_label, names):
        if (column := column_of(key)) not in given:
            raise InputError(
                f"The formula has a parameter for each {column}, and there is no such column among "
                f"{listing(list(given))}. Give x as a dict or a DataFrame that has it."
            )
        codes, labels[key] = coded(given[column], column)
        columns[key] = codes.astype(float)
    if not columns and (len(names) > 1 or list(given) != ["x"]):
        raise InputError(
            f"The formula {model!r} does not use {listing(list(given))}, the data. "
            f"It has only {listing(sorted(names))}."
        )
    if indexed := [text for pick in picks(tree) if (text := members_of(pick)[0]) in given]:
        raise InputError(f"{indexed[0]} is a column, so it cannot have a value for each group.")
    return expanded(tree, labels), columns or {"x": numbers(given["x"], "x")}


def _parameters_of(tree: Node, columns: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """JAX sorts a plain dict, which would put group 10 before group 2."""
    names = sorted(dict.fromkeys(key for key in tree.names() if key not in columns), key=lambda key: key.split("[")[0])
    return (OrderedDict if picks(tree) else dict).fromkeys(names, 1.0)


def _formula(tree: Node, params: Mapping[str, Any], x: Any) -> Formula:
    """A row may be singular only for some signs of the parameters."""
    sizes = np.random.default_rng(0).uniform(0.6, 0.9, len(params))
    columns, signs = x if isinstance(x, Mapping) else {"x": pd.unique(x)}, (1, -1, (-1) ** np.arange(len(params)))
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
    if x is not None and y is not None:
        return replace(curve(SINUSOID, x, y, SINUSOID_START, sigma=sigma), unset=frozenset(SINUSOID_START))
    if x is not None or y is not None:
        raise InputError("Give both x and y, or neither.")
    grid = 0.2 * np.arange(-50, 50)
    problem = curve(SINUSOID, grid, np.sin(grid), SINUSOID_START, sigma=sigma)
    description = Description(labels=("x", "sin(x)"), origin={"source": "sinusoid"})
    return replace(problem, description=description, ranges={"a": (0.1, 2), "b": (0.05, 3)})
