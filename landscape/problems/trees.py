"""Reading the user's pytrees of parameters and data."""

from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

from landscape.errors import InputError
from landscape.problems.layout import path_name


def held(data: Any, role: str = "data") -> Any:
    """A copy of the data that is checked, and safe from its owner's later changes."""
    return numbers_in(data, role, whole_numbers=True)


def rows_in(data: Any) -> int | None:
    """The number of rows in the data, or None if its arrays do not share a first axis."""
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(data)}
    return next(iter(lengths.pop()), None) if len(lengths) == 1 else None


def precision_of(params: Any) -> str:
    widths = [leaf.dtype.itemsize for leaf in jax.tree.leaves(params) if hasattr(leaf, "dtype")]
    return "float32" if max(widths, default=8) < 8 else "float64"


def running_statistics(params: Any) -> list[str]:
    """The branches in which Flax's Linen and NNX keep them."""

    def is_statistic(node: Any) -> bool:
        return type(node).__name__ == "BatchStat"

    leaves = jax.tree.leaves_with_path(params, is_leaf=is_statistic)
    named = ((path_name(path), leaf) for path, leaf in leaves)
    return [name for name, leaf in named if is_statistic(leaf) or "batch_stats" in name.split(".")[:-1]]


def _no_number(leaf: Any) -> str:
    """The other things that a whole model holds."""
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return "a random key"
    return "a function" if callable(leaf) else {bool: "a flag", str: "text"}.get(type(leaf), "")


def numbers_in(tree: Any, role: str, whole_numbers: bool) -> Any:
    def convert(path: tuple[Any, ...], leaf: Any) -> np.ndarray:
        where = f"{role}{jax.tree_util.keystr(path)}"
        if (what := _no_number(leaf)) and not (whole_numbers and isinstance(leaf, bool | str)):
            raise InputError(
                f"{where} is {what}, and not a number. "
                "Let the loss close over such parts: eqx.partition and nnx.split set them apart."
            )
        array = np.asarray(leaf)
        if whole_numbers and array.dtype.kind in "biu":
            return array.copy()
        if not np.can_cast(array.dtype, float, "same_kind"):
            raise InputError(f"{where} must hold real numbers, not {array.dtype}.")
        array = array.astype(float)
        if not np.isfinite(array).all():
            place = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0].tolist() if array.ndim else ""
            raise InputError(f"{where}{place} is NaN or infinite.")
        return array

    return jax.tree.map_with_path(convert, tree)


def cast(tree: Any, dtype: DTypeLike) -> Any:
    """The tree with its floating-point arrays in `dtype`. Labels and counts stay as they are."""
    with np.errstate(over="ignore"):
        return jax.tree.map(lambda leaf: leaf.astype(dtype) if leaf.dtype.kind == "f" else leaf, tree)
