"""The one description of what is minimised."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError, brief, listing, worded
from landscape.problems.capture import Captured
from landscape.problems.layout import Layout
from landscape.problems.penalty import Penalty
from landscape.problems.programs import shape_in
from landscape.problems.trees import held, numbers_in, precision_of, rows_in, running_statistics
from landscape.results.schema import parameter_of

Span = tuple[float | None, float | None]


class OwnLoss:
    """A loss that this package has built, and that nothing can change."""


@dataclass(frozen=True)
class Description:
    """What results and figures say of a problem's data. None of it changes a run."""

    labels: tuple[str, str] = ("x", "y")
    """What a curve's axes are called."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """For a table, the column behind each of the formula's inputs, and behind " y" and " sigma"."""
    notes: tuple[str, ...] = ()
    """What a reader should know about the data, such as rows that were left out."""
    origin: Mapping[str, str] = field(default_factory=dict)
    """The arguments of `open_problem` that give the problem, with no folder in them."""


class Series(NamedTuple):
    """Several sets of points that lie end to end in a curve's data, and are each fitted alone."""

    name: str
    labels: Sequence[Any]
    ends: np.ndarray = np.zeros(0, int)

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    def rows(self, number: int) -> slice:
        return slice(self.ends[number - 1] if number else 0, self.ends[number])


@dataclass(frozen=True, eq=False)
class Problem:
    """A loss, the parameters to start from, and the data.

    Args:
        loss: A pure JAX `loss(params, batch)`. It is captured now: later changes to it, or to what it reads, need a new
            problem.
        params, data: Any pytrees of numbers. A minibatch takes rows along the first axis of every array in `data`, so
            the loss should be a mean over rows.
        name, description: What results and figures say of it.
        fixed: Parameters that are not trained, as `fix` and `freeze` set them. Flax's running statistics never are.
        ranges: The `(low, high)` of each parameter to map when no axes are given. Giving one a value takes it off this
            map.
        bounds: The `(low, high)` within which a parameter is kept, as `bound` sets them.
        series: For a curve whose data holds many series, where each lies.
        precision: That in which slices, curvature and training work unless told otherwise. By default, that of
            `params`.

    >>> bowl = Problem(lambda p, _: p["u"] ** 2 + 10 * p["v"] ** 2, {"u": 1.0, "v": 1.0})
    >>> bowl.start_at(u=3).fix(v=0).start
    {'u': 3.0, 'v': 0.0}
    """

    loss: Callable[[Any, Any], jax.Array]
    params: Any
    data: Any = None
    _: KW_ONLY
    name: str = ""
    description: Description = field(default_factory=Description)
    fixed: frozenset[str] = frozenset()
    unset: frozenset[str] = frozenset()
    """Parameters whose value nobody chose. An automatic descent may start them from the data instead."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    penalty: Penalty | None = None
    constants: Mapping[str, Any] = field(default_factory=dict)
    """The penalty's own names. They count as fixed parameters, which the loss itself never sees."""
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    precision: str = ""
    series: Series | None = None
    captured: Any = field(default=None, repr=False)
    """The loss as it was when the problem was made. This is what is run."""

    def __post_init__(self) -> None:
        if not callable(self.loss):
            raise InputError("A problem's loss must be a function loss(params, batch).")
        object.__setattr__(self, "precision", self.precision or precision_of(self.params))
        if self.precision not in ("float32", "float64"):
            raise InputError(f"A problem's precision is float32 or float64, not {self.precision!r}.")
        # Held in NumPy and in float64, so that nothing is rounded before a precision has been chosen.
        object.__setattr__(self, "params", numbers_in(self.params, "params", whole_numbers=False))
        object.__setattr__(self, "constants", numbers_in(dict(self.constants), "constants", whole_numbers=False))
        object.__setattr__(self, "data", self._held_data())
        object.__setattr__(self, "name", self.name or getattr(self.loss, "__name__", "loss").strip("<>"))
        if not self.layout.size:
            raise InputError("The problem has no parameters.")
        branches = {*self.fixed, *self.constants, *running_statistics(self.params)}
        object.__setattr__(self, "fixed", frozenset(name for branch in branches for name in self._names_under(branch)))
        for name in self.bounds:
            self.check_within_bounds(name, self.vector[self.index_of(name)])
        object.__setattr__(self, "captured", self._captured())

    def _captured(self) -> Any:
        if isinstance(self.loss, OwnLoss):
            return self.loss
        if isinstance(self.captured, Captured) and self.captured.is_of(self.loss, self.params, self.data):
            return self.captured
        return Captured(self.loss, self.params, self.data)

    def _held_data(self) -> Any:
        return held(self.data)

    def _names_under(self, branch: str) -> list[str]:
        if branch not in self.layout.index and (names := self.layout.under(branch)):
            return names
        self.index_of(branch)
        return [branch]

    def _by_parameter(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The name of an array, or of a parameter that each group has, stands for all of its members."""
        return {name: value for key, value in given.items() for name in self._names_under(parameter_of(key))}

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.params, self.constants)

    @cached_property
    def vector(self) -> np.ndarray:
        """The start, flat, in the order of `layout.names`."""
        return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves((self.params, self.constants))])

    @property
    def start(self) -> dict[str, float]:
        return dict(zip(self.layout.names, self.vector.tolist(), strict=True))

    @property
    def is_free(self) -> np.ndarray:
        """For each place in `vector`, whether it is trained."""
        free = np.ones(self.layout.size, bool)
        free[list(map(self.index_of, self.fixed))] = False
        return free

    @property
    def points(self) -> int | None:
        return rows_in(self.data)

    def is_held(self, name: str) -> bool:
        """Whether an axis of this name is a fixed parameter."""
        return parameter_of(name) in self.fixed

    def index_of(self, name: str) -> int:
        if name not in self.layout.index:
            raise InputError(f"The model has no parameter {name!r}. Its parameters are {listing(self.layout.names)}.")
        return self.layout.index[name]

    def start_at(self, values: Mapping[str, float] | None = None, /, **more: float) -> Problem:
        """Give parameters or constants other start values.

        Args:
            values, **more: By name. A dict can hold names such as `w[0]`, and `w` stands for all of those.

        Returns:
            A new problem.

        >>> bowl = Problem(lambda p, _: p["u"] ** 2 + p["v"] ** 2, {"u": 1.0, "v": 1.0})
        >>> bowl.start_at(u=3).start
        {'u': 3.0, 'v': 1.0}
        """
        given = self._by_parameter({**(values or {}), **more})
        vector = self.vector.copy()
        for name, value in given.items():
            vector[self.index_of(name)] = value
        ranges = {name: span for name, span in self.ranges.items() if name not in given}
        return self._moved_to(vector, unset=self.unset - given.keys(), ranges=ranges)

    def with_params(self, params: Any) -> Problem:
        """Move all the parameters at once.

        Args:
            params: A pytree like the problem's own, or a flat vector such as `final_params`.

        Returns:
            A new problem.

        >>> Problem(lambda p, _: p @ p, np.ones(2)).with_params([3, 4]).start
        {'p[0]': 3.0, 'p[1]': 4.0}
        """
        return self._moved_to(self.flattened(params), unset=self.unset & self.constants.keys())

    def _moved_to(self, vector: np.ndarray, **changes: Any) -> Problem:
        tree = self.layout.unflatten(vector)
        params, constants = tree if self.constants else (tree, {})
        return replace(self, params=params, constants=constants, **changes)

    def flattened(self, params: Any, role: str = "params") -> np.ndarray:
        """Other values of the parameters, or another problem's, in the order of `vector`."""
        tree = numbers_in(params.params if isinstance(params, Problem) else params, role, whole_numbers=False)
        given, own = (Layout.of(item) for item in (tree, self.params))
        if isinstance(tree, np.ndarray) and tree.squeeze().shape == self.vector.squeeze().shape:
            return tree.ravel()
        if isinstance(params, list) and len(params) == len(self.vector) and all(map(np.isscalar, params)):
            return np.array(tree)
        theirs, ours = (dict(zip(layout.paths, layout.shapes, strict=True)) for layout in (given, own))
        for path in {**ours, **theirs}:
            if ours.get(path) != theirs.get(path):
                here, there = (f"has shape {side[path]}" if path in side else "is missing" for side in (ours, theirs))
                raise InputError(f"{role} must be like the problem's params, but {path} {there}, and there it {here}.")
        leaves = dict(zip(given.paths, jax.tree.leaves(tree), strict=True))
        return np.concatenate([*(leaves[path].ravel() for path in own.paths), self.vector[own.size :]])

    def freeze(self, *branches: str) -> Problem:
        """Leave whole arrays, or branches of the parameters, out of training.

        Args:
            *branches: Their names.

        Returns:
            A new problem.

        >>> net = Problem(lambda p, _: p["head"] @ p["body"]["w"], {"body": {"w": np.ones(2)}, "head": np.ones(2)})
        >>> sorted(net.freeze("body").fixed)
        ['body.w[0]', 'body.w[1]']
        """
        return replace(self, fixed=self.fixed | set(branches))

    def fix(self, values: Mapping[str, float] | None = None, /, **more: float) -> Problem:
        """Hold parameters at these values. An axis may still vary them from run to run.

        Args:
            values, **more: As for `start_at`.

        Returns:
            A new problem.

        >>> bowl = Problem(lambda p, _: p["u"] ** 2 + p["v"] ** 2, {"u": 1.0, "v": 1.0})
        >>> sorted(bowl.fix(v=0).fixed)
        ['v']
        """
        given = {**(values or {}), **more}
        return replace(self.start_at(given), fixed=self.fixed | given.keys())

    def bound(self, spans: Mapping[str, Span] | None = None, /, **more: Span) -> Problem:
        """Keep parameters within bounds.

        Args:
            spans, **more: `(low, high)` by name, where None leaves a side open.

        Returns:
            A new problem.

        >>> import landscape as ls
        >>> ls.curve("a*x", [1, 2], [2, 4]).bound(a=(None, 0.5)).bounds
        {'a': (-inf, 0.5)}
        """
        bounds, vector = dict(self.bounds), self.vector.copy()
        for name, span in self._by_parameter({**(spans or {}), **more}).items():
            try:
                low, high = (
                    float(end if end is not None else open) for end, open in zip(span, (-np.inf, np.inf), strict=True)
                )
            except TypeError, ValueError:
                raise InputError(f"The bounds of {name} must be a pair of numbers, not {span!r}.") from None
            if not low < high:
                raise InputError(f"The lower bound of {name}, {low:g}, is not below its upper one, {high:g}.")
            bounds[name], index = (low, high), self.index_of(name)
            if name in self.unset or name in self.ranges:  # nobody chose this start
                vector[index] = np.clip(vector[index], low, high)
        ranges = {name: tuple(np.clip(span, *bounds.get(name, span))) for name, span in self.ranges.items()}
        ranges = {name: span for name, span in ranges.items() if span[0] < span[1]}
        return self._moved_to(vector, bounds=bounds, ranges=ranges)

    def check_within_bounds(self, name: str, values: Any) -> None:
        low, high = self.bounds.get(parameter_of(name), (-np.inf, np.inf))
        if len(outside := np.extract((values < low) | (values > high), values)):
            raise InputError(f"{name} = {outside[0]:g} lies outside its bounds, {low:g} to {high:g}.")

    @cached_property
    def limits(self) -> np.ndarray:
        """The lowest and the highest value of each parameter, as two flat vectors."""
        limits = np.outer([-np.inf, np.inf], np.ones(self.layout.size))
        for name, span in self.bounds.items():
            limits[:, self.index_of(name)] = span
        return limits

    @cached_property
    def box(self) -> dict[str, tuple[float, float]]:
        """For each parameter that has one, its range, or else its bounds if both are finite."""
        return {name: span for name, span in self.bounds.items() if np.isfinite(span).all()} | dict(self.ranges)

    def with_penalty(self, formula: str, /, **constants: float) -> Problem:
        """Add a formula to the loss, after any penalty that it already has.

        Args:
            formula: In the parameters. Any other name in it is a constant, which is never trained.
            **constants: Their values. One that has none must be made an axis.

        Returns:
            A new problem.

        >>> import landscape as ls
        >>> ls.sinusoid().with_penalty("-w*a", w=0.5).start
        {'a': 1.0, 'b': 1.0, 'c': 0.0, 'd': 0.0, 'w': 0.5}
        """
        penalty = Penalty.of(formula, self.layout)
        new = dict.fromkeys([name for name in penalty.names if name not in self.layout.index], 0.0)
        if self.penalty:
            penalty = Penalty.of(f"{self.penalty.text} + ({penalty.text})", self.layout)
        penalised = replace(self, penalty=penalty, constants={**self.constants, **new}, unset=self.unset | new.keys())
        return penalised.start_at(constants)

    @property
    def penalised(self) -> list[str]:
        """The names that the penalty uses."""
        return self.penalty.names if self.penalty else []

    @property
    def taken_literally(self) -> set[str]:
        """Parameters whose own values matter, and not only what they predict. Such a phase cannot be shifted."""
        return {*self.penalised, *self.bounds}

    def check_constants(self, varied: Iterable[str] = ()) -> None:
        """A default value would turn a misspelt parameter into a constant, and the penalty into nothing."""
        for name in sorted((self.constants.keys() & self.unset) - set(map(parameter_of, varied))):
            own = [other for other in self.layout.names if other not in self.constants]
            example = worded(f"start_at({name}=0.5)", f"--set {name}=0.5")
            raise InputError(
                f"The penalty's {name!r} is not one of the parameters ({listing(own)}) and has no value. "
                f"Give it one, as in {example}, or make it an axis."
            )

    def check_loss(self, rows: int | None = None, with_gradient: bool = False, dtype: DTypeLike = float) -> None:
        """Refuse a loss that JAX cannot trace on all the data or on so many rows, or that is not one real number."""
        batch = self.data if rows is None else jax.tree.map(lambda leaf: leaf[:rows], self.data)
        loss, check = self.captured, (rows, with_gradient, np.dtype(dtype))
        if check in (passed := loss.checks_passed if isinstance(loss, Captured) else set()):
            return
        try:
            output = shape_in(dtype, jax.value_and_grad(loss) if with_gradient else loss, self.params, batch)
        except Exception as error:
            where = f"in {np.dtype(dtype)}" if rows is None else f"on a batch of {rows}"
            verb = "differentiate" if with_gradient else "trace"
            raise InputError(f"JAX cannot {verb} loss(params, batch) {where} ({brief(error)}).") from error
        if not with_gradient and (getattr(output, "shape", None) != () or output.dtype.kind != "f"):
            raise InputError(f"The loss must return one real number, and returned {output}.")
        passed.add(check)


def check_is_problem(problem: object, takes_series: bool = False) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"Expected a Problem, as from ls.curve or ls.Problem, not {type(problem).__name__}.")
    if problem.series and not takes_series:
        raise InputError(
            f"This takes one series, and there are {len(problem.series.labels):,}. Only fit takes several."
        )
