"""A problem's loss, and one run of an optimiser, as pure functions for the user's own `jit`, `vmap` and `grad`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from jax import lax

from landscape.errors import InputError, listing
from landscape.kernels.descend import Method, Setting, begin, step
from landscape.kernels.objective import Objective
from landscape.optimisers.batches import Batching
from landscape.optimisers.descent import Descent
from landscape.planning.run_spec import specify_runs
from landscape.problems.layout import Layout
from landscape.problems.problem import Problem, check_is_problem
from landscape.sweep.axes import Axes


def loss_fn(problem: Problem) -> Callable[..., jax.Array]:
    """The problem's loss, with its penalty, as a pure JAX function.

    Args:
        problem: Any problem, a slice included.

    Returns:
        `loss(params, batch=problem.data, **constants)`. `params` is a pytree like `problem.params`, and the keywords
        give other values to the penalty's constants. It computes in your own JAX's precision.

    >>> import landscape as ls
    >>> bowl = ls.Problem(lambda p, _: p["u"] ** 2, {"u": 0.0}).with_penalty("w*u", w=1.0)
    >>> loss = ls.loss_fn(bowl)
    >>> float(loss({"u": 3.0})), float(jax.grad(loss)({"u": 3.0}, w=2.0)["u"])
    (12.0, 8.0)
    """
    check_is_problem(problem)
    objective = Objective.of(problem)

    def loss(params: Any, batch: Any = problem.data, /, **constants: Any) -> jax.Array:
        problem.check_constants(constants)
        return objective.value(objective.layout.unflatten(_vector(problem, params, constants)), batch)

    return loss


def descent_fn(problem: Problem, descent: Descent) -> Callable[..., Any]:
    """One run of an optimiser, as a pure JAX function. It takes the steps of `descend`, with none of its short cuts.

    Args:
        problem: Its data, penalty, bounds and fixed parameters all apply.
        descent: It needs a learning rate, if it takes one. The number of steps is fixed now.

    Returns:
        `run(params, **values)`, which gives the last parameters, as a pytree like `params`. The keywords give other
        values to the optimiser's real-valued arguments and to the penalty's constants. It computes in your own JAX's
        precision. A run cannot be differentiated if its optimiser evaluates the loss for itself, as L-BFGS does.

    >>> import landscape as ls
    >>> run = ls.descent_fn(ls.Problem(lambda u, _: u**2, 1.0), ls.Descent("sgd", 0.25, steps=2))
    >>> float(run(1.0)), float(jax.grad(lambda rate: run(1.0, learning_rate=rate))(0.25))
    (0.25, -2.0)
    """
    check_is_problem(problem)
    with jax.core.eval_context():  # the optimiser is probed now, even under the caller's jit
        spec = specify_runs(problem, Axes({}), descent, dtype=problem.precision)
        runs = spec.unstarted({}, 1)
    if spec.picks_rate and not spec.family.is_monotone:
        raise InputError('An automatic rate depends on a whole sweep, so give one, as in ls.Descent("sgd", 0.1).')
    steps, size = int(runs.steps[0]), int(runs.batch_size[0])
    batching = Batching(problem.points or 0, size) if size else None
    method, layout = Method(Objective.of(problem), spec.behaviour.spec, batching), problem.layout
    rows = batching.rows(descent.seed, steps) if batching else None

    def run(params: Any, /, **values: Any) -> Any:
        constants = {name: values.pop(name) for name in problem.constants.keys() & values.keys()}
        problem.check_constants(constants)
        for name in values.keys() - (runs.arguments.keys() - dict(method.spec.static).keys()):
            raise InputError(f"{name} is not a constant, or a real number that this Descent was given.")
        vector = _vector(problem, params, constants)
        arguments = {name: jnp.asarray(column[0]) for name, column in runs.arguments.items()}
        arguments |= {name: jnp.asarray(value, vector.dtype) for name, value in values.items()}
        if spec.behaviour.reads_loss:
            vector, arguments = _with_no_derivative((vector, arguments))
        one, data = jnp.ones((), vector.dtype), jax.tree.map(jnp.asarray, problem.data)
        setting = Setting(data, layout.unflatten(jnp.ones_like(vector)), one, steps * one)
        take_step = partial(step, method, setting, None if rows is None else jnp.asarray(rows.ravel()))
        first = begin(method, (vector, arguments), setting)
        return layout.own((lax.fori_loop(0, steps, take_step, first) if steps else first).position)

    return run


@jax.custom_jvp
def _with_no_derivative(inputs: Any) -> Any:
    return inputs


@_with_no_derivative.defjvp
def _refuse(*_: Any) -> NoReturn:
    # Such a run holds some of its terms constant, as optax does L-BFGS's first scale, so its slope would be wrong.
    raise InputError("A run cannot be differentiated if its optimiser evaluates the loss for itself, as L-BFGS does.")


def _vector(problem: Problem, params: Any, constants: Mapping[str, Any]) -> jax.Array:
    given, own = Layout.of(params), Layout.of(problem.params)
    shapes, leaves = (
        dict(zip(given.paths, given.shapes, strict=True)),
        dict(zip(given.paths, jax.tree.leaves(params), strict=True)),
    )
    if shapes != dict(zip(own.paths, own.shapes, strict=True)):
        raise InputError(f"params must be like the problem's own, whose arrays are {listing(own.paths)}.")
    for name in constants.keys() - problem.constants.keys():
        raise InputError(f"The penalty has no constant {name!r}.")
    return own.flatten([*(leaves[path] for path in own.paths), {**problem.constants, **constants}]).astype(float)
