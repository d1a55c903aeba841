"""A formula in the parameters that is added to the loss."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from landscape.errors import InputError, listing
from landscape.formulas.expression import Node, on_host, traced
from landscape.formulas.parse import parse
from landscape.problems.layout import Layout


@dataclass(frozen=True)
class Penalty:
    tree: Node
    text: str = field(compare=False)

    @staticmethod
    def of(text: str, layout: Layout) -> Penalty:
        if not isinstance(text, str):
            raise InputError(f"A penalty is a formula such as 'w*a^2', not {type(text).__name__}.")
        penalty = Penalty(parse(text, layout.index), " ".join(text.split()))
        if "x" in penalty.names and "x" not in layout.index:
            raise InputError(f"The penalty {text!r} uses x, the data. A penalty depends on the parameters alone.")
        if penalty.tree.is_complex:
            raise InputError(f"The penalty {text!r} is complex. Take its abs, or its real part.")
        if not any(name in layout.index for name in penalty.names):
            raise InputError(f"The penalty {text!r} uses none of the parameters, which are {listing(layout.names)}.")
        return penalty

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.tree.names()))

    def __call__(self, layout: Layout, params: Any) -> jax.Array:
        return traced(self.tree, layout.pick(params, self.names))

    def at(self, layout: Layout, points: np.ndarray) -> np.ndarray:
        """In NumPy, for flat vectors of parameters along the last axis."""
        return on_host(self.tree, {name: points[..., layout.index[name]] for name in self.names})
