"""What kind of optimiser this is, from what it does. Its name says nothing, since a lambda can hide any."""

from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from landscape.backends.devices import first_choice, on_backend
from landscape.errors import InputError, brief
from landscape.kernels.descend import is_random_key
from landscape.kernels.response import ProbedOptimizer, Stimulus, is_counter, respond
from landscape.optimisers.descent import Descent
from landscape.optimisers.families import ADAPTIVE, GRADIENT_DESCENT, LINE_SEARCH, Family
from landscape.optimisers.spec import OptimizerSpec
from landscape.problems.layout import Layout
from landscape.problems.programs import code_digest
from landscape.runtime import asked_backend, on_owner
from landscape.sweep.tiles import map_tiles

Arguments = Mapping[str, np.ndarray]

# Optax has no one convention for what an update takes beyond the gradient, and some refuse what they do not use.
_EXTRAS = (("value", "grad", "value_fn"), ("value",), (), ("grad_fn",), ("obj_fn",))
_UPDATES = 4  # three give a filter's terms, and the fourth checks them
_TILE = 64
_LONG_RUN = 1e9  # steps, so that a named schedule has not ended at any count
COUNTS = np.append(np.arange(_UPDATES), np.geomspace(_UPDATES, 1e8, 28).round())
"""The steps at which a schedule is sampled."""
_TOLERANCE = 1e-9  # of a filter's updates, far above rounding
_NO_UPDATE = 1e-14  # for parameters of size 1


class Filter(NamedTuple):
    """An update of −(direct·g[t] + carried·Σ momentumᵏ·g[t − 1 − k]), as in plain, heavy-ball and Nesterov descent."""

    direct: np.ndarray
    carried: np.ndarray
    momentum: np.ndarray

    @property
    def learning_rate(self) -> np.ndarray:
        return self.direct * (1 - self.momentum) + self.carried

    @property
    def gain(self) -> np.ndarray:
        """For a gradient that flips at each step. A minimum is held if its sharpness times this is under 2."""
        return self.direct - self.carried / (1 + self.momentum)


@dataclass(frozen=True)
class Behaviour:
    subject: ProbedOptimizer
    reads_loss: bool
    """Such an optimiser evaluates and differentiates the loss for itself, which only the plain form allows."""
    is_noisy: bool
    counts_steps: bool
    family: Family
    is_biased: bool = False
    """Whether it moves where there is no gradient, as with weight decay."""

    @property
    def spec(self) -> OptimizerSpec:
        return replace(self.subject.spec, family=self.family)

    def filters(self, arguments: Arguments, steps: np.ndarray, counts: np.ndarray) -> Filter:
        """By run and count, for runs of so many steps. `counts` may have a row for each run."""
        counts = np.broadcast_to(counts, (len(steps), np.shape(counts)[-1]))
        sampled = counts if self.counts_steps else counts[:, :1]
        columns = [*arguments.values(), steps, sampled[:, -1]]
        varying = [column for column in columns if np.ptp(column)] or [steps[:1]]
        _, first, inverse = np.unique(np.column_stack(varying), axis=0, return_index=True, return_inverse=True)
        impulse = np.zeros((_UPDATES, self.subject.layout.size))
        impulse[0] = 1
        at = np.repeat(sampled[first].reshape(-1, 1), _UPDATES, axis=1)
        response = -self._updates(arguments, steps, np.repeat(first, sampled.shape[1]), at, impulse, 0 * impulse)
        direct, carried, later = response[:, :3, 0].T.reshape(3, len(first), -1)
        # A schedule's rate can be zero, so the momentum is read where the rate is highest.
        peak = np.arange(len(first)), np.abs(carried).argmax(axis=1)
        momentum = np.divide(later[peak], carried[peak], np.zeros(len(first)), where=carried[peak] != 0).round(12)
        rows = inverse if len(inverse) == len(steps) else np.zeros(len(steps), int)
        return Filter(*(np.broadcast_to(part[rows], counts.shape) for part in (direct, carried, momentum[:, None])))

    def _updates(
        self, arguments: Arguments, steps: np.ndarray, runs: np.ndarray, counts: np.ndarray, *sequences: np.ndarray
    ) -> np.ndarray:
        own = {name: column[runs] for name, column in arguments.items()}
        given = (np.broadcast_to(item, (len(runs), *item.shape)) for item in sequences)
        counts = np.broadcast_to(counts, (len(runs), _UPDATES)).astype(float)
        stimuli = Stimulus(own, steps[runs].astype(float), counts, *given)

        def compute(asked: str) -> np.ndarray:
            backend = first_choice(asked, _TILE)
            function = backend.compile(respond, self.subject, float, (0, None))
            return map_tiles(
                lambda part, _: function(part, None),
                stimuli,
                _TILE if backend.pads_tiles else len(runs),
                backend.pads_tiles,
            )

        return on_backend(asked_backend.get(), compute)


def behaviour_of(descent: Descent, layout: Layout, arguments: Arguments) -> Behaviour:
    """For a sample of the runs' real-valued `arguments`. Tracing an update also brings out any factory's complaint."""
    if descent.nominal_family.needs_residuals:  # it takes no plain gradients to be probed with
        return Behaviour(ProbedOptimizer(descent.spec(), layout), False, False, False, descent.nominal_family)
    sample = tuple((name, tuple(column.tolist())) for name, column in arguments.items())
    try:
        return (_remembered if descent.is_stock else _observed)(descent.spec(), layout, sample, descent.is_stock)
    except CancelledError:
        raise
    except Exception as error:
        raise InputError(
            f"The optimiser {descent.name} does not work with these arguments ({brief(error)})."
        ) from error


def _observed(spec: OptimizerSpec, layout: Layout, sample: tuple[tuple[str, Any], ...], is_stock: bool) -> Behaviour:
    arguments = {name: np.array(values) for name, values in sample}
    behaviour = on_owner(_traced, spec, layout, arguments, is_stock)
    if behaviour.reads_loss or behaviour.is_noisy:
        return behaviour
    # A stock optimiser treats all parameters alike. Another may have a mask, which needs the tree but not its size.
    small = Layout.of(np.zeros(2)) if is_stock else _shrunk(layout)
    trial = replace(behaviour, subject=ProbedOptimizer(behaviour.subject.spec, small))
    try:
        return _stimulated(trial, arguments)
    except TypeError, ValueError:  # it holds arrays of the parameters' own shapes
        return _stimulated(behaviour, arguments)


_remembered = lru_cache(maxsize=64)(_observed)


def _shrunk(layout: Layout) -> Layout:
    return replace(layout, shapes=tuple(tuple(min(side, 2) for side in shape) for shape in layout.shapes))


def _traced(spec: OptimizerSpec, layout: Layout, arguments: Arguments, is_stock: bool) -> Behaviour:
    """With the first of the conventions that works. An argument that the factory branches on is compiled in."""
    constant = {name: column[0].item() for name, column in arguments.items() if not np.ptp(column)}
    others = {name: value for name, value in constant.items() if name != "learning_rate"}
    errors = []
    for compiled, extras in product(({}, others, constant), _EXTRAS):
        try:
            trial = replace(spec, static=(*spec.static, *compiled.items()), extras=extras)
            return _trace(trial, layout, list(arguments), is_stock)
        except Exception as error:
            errors.append(error)
    raise errors[0]


def _trace(spec: OptimizerSpec, layout: Layout, names: list[str], is_stock: bool) -> Behaviour:
    calls, states = set(), []

    def update(loss: jax.Array, params: Any, arguments: dict[str, jax.Array]) -> Any:
        def called(name: str, answer: Any) -> Any:
            def function(at: Any, *_: Any, **__: Any) -> Any:
                calls.add(name)
                return answer(at)

            return function

        def total(at: Any) -> jax.Array:
            return layout.flatten(at).sum()

        extras = {"value": loss, "grad": params, "grad_fn": called("grad_fn", jax.grad(total))}
        extras |= {name: called(name, total) for name in ("value_fn", "obj_fn")}
        optimizer = spec.build(arguments, jnp.ones(()))
        states.append(jax.tree.leaves(state := optimizer.init(params)))
        return optimizer.update(params, state, params, **{name: extras[name] for name in spec.extras})

    given = np.ones(()), layout.unflatten(np.broadcast_to(1.0, layout.size)), dict.fromkeys(names, np.array(0.5))
    with jax.enable_x64(True):
        traced = jax.make_jaxpr(update)(*given).jaxpr
        spec = spec if is_stock else replace(spec, code=code_digest(update, *given))
        state = list(map(jax.typeof, states[0]))
    used = [*traced.outvars, *(item for equation in traced.eqns for item in equation.invars)]
    reads_loss = bool(calls) or any(item is traced.invars[0] for item in used)
    subject = ProbedOptimizer(spec if reads_loss else replace(spec, extras=()), layout)
    family = LINE_SEARCH if "value_fn" in calls else ADAPTIVE
    return Behaviour(subject, reads_loss, any(map(is_random_key, state)), any(map(is_counter, state)), family)


def _stimulated(behaviour: Behaviour, arguments: Arguments) -> Behaviour:
    """Feed it gradients of every size, and none, and see whether its updates are those of a filter."""
    rng, size = np.random.default_rng(0), behaviour.subject.layout.size
    runs = np.arange(max(map(len, arguments.values()), default=1))
    steps, params = np.full(len(runs), _LONG_RUN), rng.normal(size=(_UPDATES, size))
    filters = behaviour.filters(arguments, steps, COUNTS)
    follows = bool(filters.direct.min() >= 0 and filters.direct.any(axis=1).all() and filters.momentum.max() <= 1)
    is_biased = False
    lags = np.arange(_UPDATES)[:, None] - np.arange(_UPDATES)
    for places in (np.arange(_UPDATES), np.arange(_UPDATES) + len(COUNTS) // 2, np.arange(_UPDATES) - _UPDATES):
        direct, carried, momentum = (part[:, places, None] for part in filters)
        weights = np.where(lags > 0, carried * momentum ** np.maximum(lags - 1, 0), direct * (lags == 0))
        for magnitude in (0, 1e-20, 1, 1e20):
            gradients = magnitude * rng.normal(size=params.shape)
            updates = behaviour._updates(arguments, steps, runs, COUNTS[places], gradients, params)
            follows &= np.allclose(
                updates, -weights @ gradients, _TOLERANCE, _TOLERANCE * magnitude * filters.direct.max()
            )
            is_biased |= not magnitude and bool((np.abs(updates) > _NO_UPDATE).any())
    return replace(behaviour, family=GRADIENT_DESCENT if follows else ADAPTIVE, is_biased=is_biased)
