"""Ways to choose a slice."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from landscape.errors import InputError, listing, whole_number
from landscape.networks.filters import NONE, filters_of
from landscape.networks.recordings import recording_of
from landscape.problems.planes import Slice, slice_of
from landscape.problems.problem import Problem, check_is_problem

AROUND = ((-1.0, 1.0), (-1.0, 1.0))
CENTRE = {"the model": [0.0, 0.0]}
_NORMALISATIONS = {"filter": "filter-normalised", "layer": "layer-normalised", "none": "unit"}
_MARGIN = 0.25
_THINNEST = 1e-6  # float32 weights on a line are off it by less than this share of their size
_MAX_POINTS_DRAWN = 1000


def check_sliceable(problem: Problem) -> None:
    check_is_problem(problem)
    if problem.bounds:
        raise InputError(f"A slice would cross the bounds on {listing(list(problem.bounds))}. Use grid instead.")
    problem.check_constants()
    problem.check_loss(dtype=problem.precision)


def random_plane(
    problem: Problem,
    seed: int = 0,
    *,
    normalise: str = "filter",
    filter_axes: Mapping[str, int | None] | None = None,
) -> Slice:
    """The plane of two random directions, with the problem's own parameters at u = v = 0.

    Args:
        problem: A network, or any other problem. One with no layers counts as one filter.
        seed: For the directions.
        normalise: With "filter", as in Li et al. (2018), each filter of a direction is as long as that filter of the
            weights, and biases and normalisation parameters are left alone. "layer" matches whole arrays, and "none"
            gives unit vectors.
        filter_axes: By an array's name, the axis of its outputs, or None to leave it alone. By default, filters are
            read from the way that the loss uses each array.

    Returns:
        A `Slice`, which is a problem in `u` and `v`.

    >>> layer = {"w": np.diag([3, 4]), "b": np.ones(2)}
    >>> net = Problem(lambda p, x: ((x @ p["w"] + p["b"]) ** 2).mean(), layer, np.eye(2))
    >>> first, _ = random_plane(net).directions
    >>> np.linalg.norm(first["w"], axis=0).round(6).tolist(), np.abs(first["b"]).tolist()
    ([3.0, 4.0], [0.0, 0.0])
    """
    check_sliceable(problem)
    if normalise not in _NORMALISATIONS:
        raise InputError(f"There is no normalisation {normalise!r}. Choose from {listing(list(_NORMALISATIONS))}.")
    seed, layout, everything = whole_number("seed", seed, 0), problem.layout, np.where(problem.is_free, 0, NONE)
    group = everything if normalise == "none" else filters_of(problem, filter_axes or {})
    if (group == NONE).all() and not filter_axes:
        group = everything
    elif normalise == "layer":
        group = np.where(group == NONE, NONE, np.repeat(np.arange(len(layout.paths)), np.diff(layout.firsts)))
    moved, group = group != NONE, group[group != NONE]
    wanted = np.ones(len(group)) if normalise == "none" else _lengths(problem.vector[moved], group)
    if not wanted.any():
        raise InputError('No weight would move, since each is zero, fixed or left alone. Try normalise="none".')

    basis = np.vstack([problem.vector, np.zeros((2, layout.size))])
    for direction, drawn in zip(basis[1:], np.random.default_rng(seed).normal(size=(2, layout.size)), strict=True):
        direction[moved] = drawn[moved] * wanted / _lengths(drawn[moved], group)
    text = f"the plane of two random {_NORMALISATIONS[normalise]} directions (seed {seed})"
    return slice_of(problem, basis, AROUND, text, marks=CENTRE)


def _lengths(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each value, the length of its group."""
    return np.sqrt(np.bincount(group, values**2))[group]


def line_between(problem: Problem, first: Any, second: Any) -> Slice:
    """The straight line from one solution, at u = 0, to another, at u = 1.

    Args:
        problem: Whose loss it is.
        first, second: Each a pytree like the problem's parameters, a flat vector, or a problem.

    Returns:
        A `Slice`, which is a problem in `u`.

    >>> wells = Problem(lambda x, _: (x**2 - 1) ** 2, 0.0)
    >>> float(line_between(wells, -1.0, 1.0).params_at(u=0.75))
    0.5
    """
    check_sliceable(problem)
    origin, across = _steps_from_the_first(problem, first, second)
    marks = {"solution 1": [0.0], "solution 2": [1.0]}
    text = f"the line between two solutions, {np.linalg.norm(across):.4g} apart"
    return slice_of(problem, np.stack([origin, across]), [(-_MARGIN, 1 + _MARGIN)], text, marks=marks)


def plane_through(problem: Problem, first: Any, second: Any, third: Any) -> Slice:
    """The plane through three solutions, with the first at (0, 0) and the second at (1, 0).

    Args:
        problem, first, second, third: As for `line_between`.

    Returns:
        A `Slice` whose axes are at right angles and have the same unit, so that distances on it are true.

    >>> bowl = Problem(lambda p, _: (p**2).sum(), np.zeros(3))
    >>> plane_through(bowl, [0, 0, 0], [2, 0, 0], [1, 0, 4]).record["marks"]["solution 3"]
    [0.5, 2.0]
    """
    check_sliceable(problem)
    origin, across, aside = _steps_from_the_first(problem, first, second, third)
    unit = np.linalg.norm(across)
    u = aside @ across / unit**2
    if (height := np.linalg.norm(up := aside - u * across)) <= _THINNEST * np.linalg.norm(aside):
        raise InputError("The three solutions lie on one line, so they make no plane. Use line_between.")
    places = np.array([[0, 0], [1, 0], [u, height / unit]])
    marks = {f"solution {number}": place for number, place in enumerate(places.tolist(), 1)}
    text = f"the plane through three solutions, in units of the {unit:.4g} between the first two"
    return slice_of(problem, np.stack([origin, across, up * unit / height]), _around(places), text, marks=marks)


def _steps_from_the_first(problem: Problem, *solutions: Any) -> list[np.ndarray]:
    roles = ("first", "second", "third")
    origin, *others = (problem.flattened(*pair) for pair in zip(solutions, roles, strict=False))
    if np.array_equal(origin, others[0]):
        raise InputError("The first two solutions are the same point.")
    return [origin, *(other - origin for other in others)]


def principal_plane(problem: Problem, path: Any) -> Slice:
    """The plane of a path's two principal components, moved so that the path ends at u = v = 0.

    Args:
        problem: Whose parameters the path runs through.
        path: A result with one recorded run, a list of checkpoints, or a dict of them by step.

    Returns:
        A `Slice`. Its `record` has the `variance` that each component explains and the projected `path`, and figures
        show both.

    >>> bowl = Problem(lambda p, _: (p**2).sum(), np.zeros(3))
    >>> plane = principal_plane(bowl, np.array([[2, 1, 0], [2, -1, 0], [-2, -1, 0], [-2, 1, 0]]))
    >>> np.round(plane.record["variance"], 6).tolist()
    [0.8, 0.2]
    """
    check_sliceable(problem)
    points = recording_of(problem, path).points
    if len(points) < 3 or problem.layout.size < 2:
        raise InputError("A principal plane needs at least three checkpoints of at least two parameters.")
    _, spread, components = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    if spread[1] <= _THINNEST * spread[0]:
        raise InputError("The path is straight, so it has no second component. Use line_between.")
    components = components[:2] * np.where(components[:2] @ (points[0] - points[-1]) > 0, -1, 1)[:, None]
    places, variance = (points - points[-1]) @ components.T, spread[:2] ** 2 / (spread**2).sum()
    drawn = places[np.linspace(0, len(places) - 1, min(len(places), _MAX_POINTS_DRAWN)).round().astype(int)]
    return slice_of(
        problem,
        np.vstack([points[-1], components]),
        _around(places),
        f"the plane of a path's principal components, with {variance.sum():.1%} of its variance",
        marks={"start": places[0].tolist(), "end": [0.0, 0.0]},
        path=drawn.tolist(),
        variance=variance.tolist(),
    )


def _around(places: np.ndarray) -> np.ndarray:
    margin = _MARGIN * np.ptp(places, axis=0)
    return np.column_stack([places.min(axis=0) - margin, places.max(axis=0) + margin])
