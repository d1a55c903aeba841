"""Keeping stacks of matrices away from LAPACK, where they can hang the process.

Before 0.11.1, jaxlib shares a stack among XLA's threads, and waits for them on one of those same threads. Once all are
waiting, nothing moves again. It never shares out a single matrix. A user's loss can hold such a call as well as our
own kernels, so the whole traced program is rewritten.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jaxlib.version

STACKS_CAN_HANG = jaxlib.version.__version_info__ < (0, 11, 1)

_ROUTINES = {"cholesky", "eig", "eigh", "geqp3", "geqrf", "hessenberg", "householder_product", "lu", "ormqr", "qr"}
_ROUTINES |= {"schur", "svd", "triangular_solve", "tridiagonal", "tridiagonal_solve"}


def call_unstacked(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, for use under a trace, with its linear algebra done one matrix at a time."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    outputs = jax.core.eval_jaxpr(_unstacked(traced.jaxpr), traced.consts, *jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _unstacked(part: Any) -> Any:
    """A program, or any setting of an equation. What holds no stack is returned itself, and so keeps its caches."""
    if not hasattr(part, "eqns"):
        return part
    program = getattr(part, "jaxpr", part)
    equations = [_rewritten(equation) for equation in program.eqns]
    if _are_same(equations, program.eqns):
        return part
    rewritten = program.replace(eqns=equations)
    return rewritten if program is part else part.replace(jaxpr=rewritten)


def _rewritten(equation: Any) -> Any:
    if equation.primitive.name in _ROUTINES:
        stack = max((item.aval.shape for item in equation.invars), key=len)[:-2]
        return _looped(equation, stack) if math.prod(stack) > 1 else equation
    settings, structure = jax.tree.flatten(equation.params)
    rewritten = [_unstacked(setting) for setting in settings]
    if _are_same(rewritten, settings):
        return equation
    return equation.replace(params=jax.tree.unflatten(structure, rewritten))


def _looped(equation: Any, stack: tuple[int, ...]) -> Any:
    def one_by_one(*operands: jax.Array) -> Any:
        rows = [operand.reshape(math.prod(stack), *operand.shape[len(stack) :]) for operand in operands]
        results = jax.lax.map(lambda row: equation.primitive.bind(*row, **equation.params), rows)
        return jax.tree.map(lambda result: result.reshape(stack + result.shape[1:]), results)

    [call] = jax.make_jaxpr(jax.jit(one_by_one))(*(item.aval for item in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)


def _are_same(ours: list[Any], theirs: list[Any]) -> bool:
    return all(one is other for one, other in zip(ours, theirs, strict=True))
