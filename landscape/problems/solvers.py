"""Functions that hold a solver's loop, as that of a differential equation, made fit to be run from any start.

As they come, they have no forward derivative, or no reverse one. From a wild start they raise an error or never end.
Here they have both derivatives, and give NaN where the solver fails.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from landscape.problems.programs import called_by, equations_in

MAX_ITERATIONS = 2**14  # of a loop that has no limit of its own, or of all the intervals of an odeint together
_ODEINT, _EQUINOX = "jax/experimental/ode.py", "/equinox/"
_ODEINT_STATE, _ITS_TIME, _ITS_STEP = 7, 3, 4  # the length of the state of odeint's loop, and two places in it
_RAISES = "branched_error_if_impl"  # Equinox's way to stop a program
NO_DERIVATIVE = (TypeError, ValueError, NotImplementedError)
"""How JAX says that there is none."""
Flat = Callable[..., Sequence[jax.Array]]


def holds(program: Any, *primitives: str) -> bool:
    return any(equation.primitive.name in primitives for equation in equations_in(program))


def tamed(closed: Any) -> Flat:
    """A traced function, as one of its flat arguments."""
    return _with_both_derivatives(partial(jax.core.eval_jaxpr, _rewritten(closed.jaxpr, ""), closed.consts))


def _with_both_derivatives(function: Flat) -> Flat:
    """A whole Jacobian is made in whichever mode the function has. A product with that can be run either way."""
    wrapped = jax.custom_jvp(function)

    def with_slopes(values: Sequence[jax.Array], moves: Sequence[Any]) -> tuple[Any, Any]:
        moving = [place for place, move in enumerate(moves) if not isinstance(move, SymbolicZero)]

        def jacobians(mode: Any, *given: jax.Array) -> list[jax.Array]:
            slopes, outputs = mode(lambda *at: (function(*at),) * 2, moving, has_aux=True)(*given)
            return [*outputs, *jax.tree.leaves(slopes)]

        try:
            found = jacobians(jax.jacfwd, *values)
        except NO_DERIVATIVE:
            found = list(_with_both_derivatives(partial(jacobians, jax.jacrev))(*values))
        count = len(found) // (1 + len(moving))
        slopes = iter(found[count:])
        changes = [
            sum(jnp.tensordot(next(slopes), moves[k], jnp.ndim(moves[k])) for k in moving).astype(output.dtype)  # type: ignore[union-attr]
            for output in found[:count]
        ]
        return found[:count], changes

    wrapped.defjvp(with_slopes, symbolic_zeros=True)
    return wrapped


def _rewritten(program: Any, within: str) -> Any:
    """`within` names the library's routine that the program is a part of, if that matters."""
    return program.replace(eqns=[_rewritten_equation(equation, within) for equation in program.eqns])


def _rewritten_equation(equation: Any, within: str) -> Any:
    name, sources = equation.primitive.name, " ".join(map(_source_of, called_by(equation)))
    within = _RAISES if equation.params.get("name") == _RAISES else within
    if name == "custom_vjp_call" and (_ODEINT in sources or _EQUINOX in sources):
        # Their rules for reverse mode only stand in for the loop's own derivative. A user's may do more.
        return _replaced(equation, _as_function(equation.params["call_jaxpr"], _ODEINT * (_ODEINT in sources)))
    if within == _RAISES and name in ("custom_jvp_call", "pure_callback", "unvmap_any", "unvmap_max"):
        return _replaced(equation, _without_raising(equation))
    if name == "while" and not _counts_its_steps(equation.params["cond_jaxpr"].jaxpr):
        return _replaced(equation, lambda *operands: _limited_loop(equation.params, operands)[1])
    if name == "scan" and within == _ODEINT and _odeints_loop(equation.params["jaxpr"]):
        return _replaced(equation, partial(_limited_odeint, equation.params["jaxpr"]))
    if name not in ("jit", "while", "scan", "cond", "closed_call"):
        return equation
    values, structure = jax.tree.flatten(equation.params)
    settings = [_rewritten(value, within) if hasattr(value, "eqns") else value for value in values]
    return equation.replace(params=jax.tree.unflatten(structure, settings))


def _source_of(program: Any) -> str:
    inner = (item for equation in program.eqns for item in called_by(equation) if equation.primitive.name == "while")
    return " ".join(str(item.debug_info.func_src_info) for item in (program, *inner)).replace("\\", "/")


def _as_function(closed: Any, within: str) -> Flat:
    return partial(jax.core.eval_jaxpr, _rewritten(closed.jaxpr, within), closed.consts)


def _replaced(equation: Any, function: Flat) -> Any:
    [call] = jax.make_jaxpr(jax.jit(function))(*(item.aval for item in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _without_raising(equation: Any) -> Flat:
    """Each run is judged alone, and gets NaN in place of the error."""
    if equation.primitive.name == "custom_jvp_call":
        return _as_function(equation.params["call_jaxpr"], _RAISES)
    if equation.primitive.name == "pure_callback":
        return lambda *_: [_spoilt(True, jnp.zeros(item.aval.shape, item.aval.dtype)) for item in equation.outvars]
    return lambda value: [value.max()]


def _spoilt(has_failed: Any, value: jax.Array) -> jax.Array:
    return jnp.where(has_failed, jnp.nan, value) if jnp.issubdtype(value.dtype, jnp.inexact) else value


def _counts_its_steps(condition: Any) -> bool:
    return holds(condition, "unvmap_any") or any(
        equation.primitive.name in ("lt", "le", "gt", "ge") and equation.invars[0].aval.dtype.kind in "iu"
        for equation in equations_in(condition)
    )


def _limited_loop(
    settings: dict[str, Any],
    operands: Sequence[Any],
    taken: Any = 0,
    still: int | None = None,
    most: Any = MAX_ITERATIONS,
) -> tuple[jax.Array, list[jax.Array]]:
    """The count of steps, with those `taken` before, and the last state, whose `still` part has no slope."""
    tested, stepped = settings["cond_nconsts"], settings["cond_nconsts"] + settings["body_nconsts"]
    goes_on = partial(_as_function(settings["cond_jaxpr"], ""), *operands[:tested])
    step = partial(_as_function(settings["body_jaxpr"], ""), *operands[tested:stepped])

    def counted_step(state: tuple[jax.Array, list[jax.Array]]) -> tuple[jax.Array, list[jax.Array]]:
        carried = [lax.stop_gradient(part) if place == still else part for place, part in enumerate(state[1])]
        return state[0] + 1, list(step(*carried))

    first = jnp.int32(taken), list(map(jnp.asarray, operands[stepped:]))
    count, ends = lax.while_loop(lambda state: (state[0] < most) & goes_on(*state[1])[0], counted_step, first)
    return count, list(map(partial(_spoilt, goes_on(*ends)[0]), ends))


def _odeints_loop(interval: Any) -> Any:
    """That which steps to the next time, if the program is as it is known to be."""
    loops = [item for item in interval.eqns if item.primitive.name == "while" and len(item.outvars) == _ODEINT_STATE]
    return loops[0] if len(loops) == 1 else None


def _limited_odeint(interval: Any, *operands: jax.Array) -> list[jax.Array]:
    """Left to itself, it gives up in silence, and extrapolates. The choice of its step has no useful slope."""
    loop, (*given, times) = _odeints_loop(interval), operands
    others, constants = [item for item in interval.eqns if item is not loop], given[: 1 - _ODEINT_STATE]
    before = interval.replace(eqns=interval.eqns[: interval.eqns.index(loop)], outvars=loop.invars)
    after = interval.replace(eqns=others, invars=[*interval.invars, *loop.outvars])
    most = np.iinfo(np.int32).max if _counts_its_steps(loop.params["cond_jaxpr"]) else MAX_ITERATIONS + len(times)

    def advance(state: tuple[jax.Array, list[jax.Array]], time: jax.Array) -> tuple[Any, jax.Array]:
        inputs = *constants, *state[1], time
        count, ends = _limited_loop(loop.params, jax.core.eval_jaxpr(before, (), *inputs), state[0], _ITS_STEP, most)
        *carried, values = jax.core.eval_jaxpr(after, (), *inputs, *ends)
        return (count, carried), _spoilt(~(ends[_ITS_TIME] >= time), values)

    (_, carried), values = lax.scan(advance, (jnp.int32(0), given[1 - _ODEINT_STATE :]), times)
    return [*carried, values]
