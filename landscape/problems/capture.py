"""A user's function, captured as it is now, and told from others by what it computes."""

import gc
import math
import secrets
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from landscape.errors import InputError
from landscape.problems.draws import with_draws_of
from landscape.problems.programs import code_digest, digest, equations_in
from landscape.problems.snapshots import snapshot
from landscape.problems.solvers import NO_DERIVATIVE, holds, tamed
from landscape.runtime import matmul_precision, on_owner

_FEW_ROWS = 3
_MAX_TAMED = 200  # parameters. A whole Jacobian of more would cost too much
_tracing = threading.RLock()


class _Trace(NamedTuple):
    jaxpr: Any
    constants: list[Any]
    outputs: Any

    def __call__(self, *arguments: Any) -> Any:
        leaves = jax.core.eval_jaxpr(self.jaxpr, self.constants, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(self.outputs, leaves)


class Captured:
    """`function(params, batch)`, traced at once in both precisions. Other shapes are traced from a snapshot of it.

    A function that cannot be traced raises its error when it is called.
    """

    def __init__(self, function: Callable[[Any, Any], Any], params: Any, batch: Any) -> None:
        self.function, self._snapshot = function, snapshot(function)
        self._examples = jax.tree.map(lambda leaf: _Blank(np.shape(leaf), np.result_type(leaf)), (params, batch))
        self._owner_has_x64 = bool(jax.enable_x64.value)
        self._products = matmul_precision()
        self._traces = self._both(self._examples)

    def __call__(self, params: Any, batch: Any) -> Any:
        key = _key((params, batch))
        with _tracing:
            if key not in self._traces:
                self._check_unchanged()
                self._traces = self._both((params, batch)) | self._traces
        if isinstance(trace := self._traces[key], Exception):
            raise trace
        return trace(params, batch)

    @cached_property
    def checks_passed(self) -> set[Any]:
        """What its problems have found that it can do, so that it is not traced again for each job."""
        return set()

    @cached_property
    def has_solver(self) -> bool:
        return any(holds(trace.jaxpr, "while") for trace in self._traces.values() if isinstance(trace, _Trace))

    def is_of(self, function: Any, params: Any, batch: Any) -> bool:
        return function is self.function and _key((params, batch)) == _key(self._examples)

    @cached_property
    def digest(self) -> str:
        """Of all that it computes, and of the numbers that it closes over. Names and comments do not count."""
        params, batch = self._examples
        few_rows = jax.tree.map(lambda leaf: _Blank((_FEW_ROWS, *leaf.shape[1:]), leaf.dtype), batch)
        # On all the rows, a mean and a sum over a fixed count are the same code.
        with jax.enable_x64(False), jax.default_matmul_precision(self._products):
            on_few = _traced(self._snapshot, (params, few_rows)) if jax.tree.leaves(batch) else None
        return digest(self._first_code, str(on_few.jaxpr) if isinstance(on_few, _Trace) else "")

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and self._identity == other._identity

    @cached_property
    def _identity(self) -> tuple[str, int]:
        """The code does not show what a callback does."""
        programs = (trace.jaxpr for trace in self._traces.values() if isinstance(trace, _Trace))
        calls_back = any("callback" in item.primitive.name for program in programs for item in equations_in(program))
        return self.digest, secrets.randbits(64) if calls_back else 0

    def __getstate__(self) -> dict[str, Any]:
        """Traces cannot be pickled, so they are made again and checked."""
        kept = {
            name: getattr(self, name) for name in ("function", "_snapshot", "_examples", "_owner_has_x64", "_products")
        }
        return kept | {
            "_first_code": self._first_code,
            "digest": self.digest,
            "_identity": self._identity,
            "has_solver": self.has_solver,
            "_traces": {},
        }

    @cached_property
    def _first_code(self) -> str:
        return self._code(self._traces)

    def _check_unchanged(self) -> None:
        """A snapshot shares modules and classes with its owner, who may have changed their attributes."""
        with jax.default_matmul_precision(self._products):
            again = self._both(self._examples)
        if self._code(again) != self._first_code:
            raise InputError(
                "The function has changed since its problem was made, and is needed on other rows. Make a new problem."
            )

    def _code(self, traces: dict[Any, _Trace | Exception]) -> str:
        for x64 in (True, False):
            with jax.enable_x64(x64), jax.default_matmul_precision(self._products):
                if isinstance(trace := traces[_key(self._examples)], _Trace):
                    return on_owner(_lowered, trace, _shapes(self._examples))
        return ""

    def _both(self, arguments: Any) -> dict[Any, _Trace | Exception]:
        keys, traces = {}, {}
        for x64 in (False, True):
            with jax.enable_x64(x64), jax.default_matmul_precision(matmul_precision()):
                keys[x64], traces[x64] = _key(arguments), _traced(self._snapshot, arguments)
        own, other = traces[self._owner_has_x64], traces[not self._owner_has_x64]
        if isinstance(own, _Trace) and isinstance(other, _Trace):
            try:
                redrawn = other._replace(jaxpr=with_draws_of(own.jaxpr, other.jaxpr, self._owner_has_x64))
                traces[not self._owner_has_x64] = redrawn
            except InputError as error:
                traces[not self._owner_has_x64] = error
        return {keys[x64]: traces[x64] for x64 in keys}


class _Blank:
    """An argument's shape and kind of number, whatever the precision."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype


def _shapes(arguments: Any) -> Any:
    """In the precision that is in force."""

    def shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
        dtype = float if leaf.dtype.kind == "f" else leaf.dtype
        return jax.ShapeDtypeStruct(leaf.shape, jax.dtypes.canonicalize_dtype(dtype))

    return jax.tree.map(shape_of, arguments)


def _key(arguments: Any) -> Any:
    leaves, structure = jax.tree.flatten(_shapes(arguments))
    return jax.enable_x64.value, matmul_precision(), structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def _traced(function: Callable[..., Any], arguments: Any) -> _Trace | Exception:
    """JAX keeps the precision that it first gave a NumPy array for as long as any trace holds it. So each trace gets
    fresh copies of the arrays, and holds none of the user's.
    """
    fresh = snapshot(function)
    try:
        closed, outputs = jax.make_jaxpr(lambda *given: fresh(*given), return_shape=True)(*_shapes(arguments))
        if _needs_taming(closed, arguments[0]):
            closed = jax.make_jaxpr(tamed(closed))(*closed.in_avals)
    except Exception as error:
        return error
    constants = [item if isinstance(item, jax.Array) else np.array(item) for item in closed.consts]
    trace = _Trace(closed.jaxpr, constants, jax.tree.structure(outputs))
    if not all(isinstance(item, jax.Array) for item in constants):
        del closed
        gc.collect()  # the finished trace is a cycle, and may hold an array that the snapshot shares
    return trace


def _needs_taming(closed: Any, params: Any) -> bool:
    """A loss with a rule of its own for reverse mode is served by that. A model's rows need forward mode too."""
    is_small = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(params)) <= _MAX_TAMED
    has_rows = any(aval.ndim for aval in closed.out_avals)
    is_real = all(jnp.issubdtype(aval.dtype, jnp.floating) for aval in closed.out_avals)
    return is_small and is_real and holds(closed.jaxpr, "while", *["custom_vjp_call"] * has_rows)


def _lowered(trace: _Trace, shapes: Any) -> str:
    """With its derivative, which the user may have defined apart."""

    def with_slopes(params: Any, batch: Any) -> Any:
        values, pull_back = jax.vjp(lambda at: trace(at, batch), params)
        return values, pull_back(values)

    try:
        return code_digest(with_slopes, *shapes)
    except NO_DERIVATIVE:
        return code_digest(trace.__call__, *shapes)
