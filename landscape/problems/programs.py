"""What can be read from a traced loss without running it."""

import hashlib
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import DTypeLike

REARRANGING = {"reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "slice", "split", "concatenate"}
REARRANGING |= {"stack", "unstack"}
"""The operations that move numbers about, and change none."""


def program_of(function: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Any:
    """The function's jaxpr."""
    with jax.enable_x64(np.dtype(dtype) == np.float64):
        return jax.make_jaxpr(lambda *given: function(*given))(*arguments).jaxpr


def shape_in(dtype: DTypeLike, function: Callable[..., Any], *arguments: Any) -> Any:
    with jax.enable_x64(np.dtype(dtype) == np.float64):
        return jax.eval_shape(lambda *given: function(*given), *arguments)


def digest(*parts: np.ndarray | str) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode() if isinstance(part, str) else f"{part.dtype}{part.shape}".encode() + part.tobytes())
    return hashed.hexdigest()[:16]


def code_digest(function: Callable[..., Any], *arguments: Any) -> str:
    """Of what the function computes, with every number that it closes over. Its name and comments do not count."""
    traced = jax.make_jaxpr(lambda *given: function(*given))(*arguments)
    program = jax.jit(lambda constants, leaves: jax.core.eval_jaxpr(traced.jaxpr, constants, *leaves))
    text = program.lower(traced.consts, jax.tree.leaves(arguments)).as_text()
    numbers = (jax.random.key_data(item) if is_key(item) else item for item in traced.consts)
    return digest(text, *map(np.asarray, numbers))


def is_key(value: Any) -> bool:
    return jax.dtypes.issubdtype(jax.typeof(value).dtype, jax.dtypes.prng_key)


def called_by(equation: Any) -> list[Any]:
    """The programs within a call, a loop or a branch."""
    values = [item for value in equation.params.values() for item in (value if isinstance(value, tuple) else [value])]
    return [value for value in values if hasattr(value, "eqns")]


def equations_in(program: Any) -> Iterator[Any]:
    for equation in program.eqns:
        yield equation
        for inner in called_by(equation):
            yield from equations_in(inner)


def shape_of(variable: Any) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())


class Footprint(NamedTuple):
    sizes: np.ndarray
    """Of every array that a function makes. The compiler never holds them all at once."""
    convolves: bool


def footprint_of(function: Callable[..., Any], dtype: DTypeLike, *arguments: Any) -> Footprint:
    """Remembered, since tracing a small network can take as long as a whole slice of it."""
    leaves, structure = jax.tree.flatten(arguments)
    shapes = tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves)
    return _footprint(function, np.dtype(dtype), structure, shapes)


@lru_cache(maxsize=32)
def _footprint(function: Callable[..., Any], dtype: np.dtype, structure: Any, shapes: tuple[Any, ...]) -> Footprint:
    blanks = [np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) for leaf in shapes]
    equations = list(equations_in(program_of(function, dtype, *jax.tree.unflatten(structure, blanks))))
    sizes = [np.prod(shape_of(variable)) for equation in equations for variable in equation.outvars]
    convolves = any(equation.primitive.name == "conv_general_dilated" for equation in equations)
    return Footprint(np.array(sizes, np.int64), convolves)
