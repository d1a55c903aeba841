"""Random draws as the user's own JAX makes them. In 64-bit mode, the same key gives other numbers."""

from typing import Any

import jax

from landscape.errors import InputError
from landscape.problems.programs import called_by, equations_in

_SOURCES = {"random_bits", "random_gamma"}


def with_draws_of(own: Any, other: Any, own_is_wide: bool) -> Any:
    """The program `other`, with each draw made as in `own`, which is the same function in the other precision."""
    theirs, ours = (list(filter(_draws, item.eqns)) for item in (own, other))
    if [item.primitive for item in theirs] != [item.primitive for item in ours]:
        raise InputError("It draws other random numbers in each precision.")
    if not ours:
        return other
    if own_is_wide:
        raise InputError("It draws random numbers in 64 bits, so it needs the precision float64.")
    twins = {id(equation): twin for equation, twin in zip(ours, theirs, strict=True)}
    equations = [_redrawn(twins[id(item)], item) if id(item) in twins else item for item in other.eqns]
    return other.replace(eqns=equations)


def _draws(equation: Any) -> bool:
    inner = (item for program in called_by(equation) for item in equations_in(program))
    return any(item.primitive.name in _SOURCES for item in (equation, *inner))


def _is_sampler(equation: Any) -> bool:
    """Whether it is one of the functions of `jax.random`, and not a loop or a call of the user's that holds one."""
    sources = [str(program.debug_info.func_src_info).replace("\\", "/") for program in called_by(equation)]
    return equation.primitive.name in _SOURCES or any("jax/_src/random" in source for source in sources)


def _redrawn(narrow: Any, wide: Any) -> Any:
    if not _is_sampler(wide):
        (theirs, _), (ours, structure) = (jax.tree.flatten(item.params) for item in (narrow, wide))
        pairs = zip(theirs, ours, strict=True)
        settings = [with_draws_of(own, item, False) if hasattr(item, "eqns") else item for own, item in pairs]
        return wide.replace(params=jax.tree.unflatten(structure, settings))

    def like(values: Any, variables: Any) -> list[jax.Array]:
        pairs = zip(values, (item.aval.dtype for item in variables), strict=True)
        return [value if value.dtype == dtype else value.astype(dtype) for value, dtype in pairs]

    def drawn(*operands: jax.Array) -> list[jax.Array]:
        results = narrow.primitive.bind(*like(operands, narrow.invars), **narrow.params)
        return like(jax.tree.leaves(results), wide.outvars)

    with jax.enable_x64(True):
        [call] = jax.make_jaxpr(jax.jit(drawn))(*(item.aval for item in wide.invars)).eqns
    return call.replace(invars=wide.invars, outvars=wide.outvars)
