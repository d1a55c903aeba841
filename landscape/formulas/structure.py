"""A formula together with its data and its constraints: all that is needed to reason about a fit without running it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landscape.formulas.expression import Node
from landscape.formulas.waves import Wave, waves_in


@dataclass(frozen=True, eq=False)
class Structure:
    tree: Node | None
    """None for a function that is no formula, of which nothing can be told."""
    columns: Mapping[str, np.ndarray]
    targets: tuple[np.ndarray, ...]
    """y, and sigma if there is one."""
    start: Mapping[str, float]
    fixed: Collection[str]
    bounds: Mapping[str, tuple[float, float]]
    penalty: Node | None

    @property
    def names(self) -> list[str]:
        return list(self.start)

    @cached_property
    def waves(self) -> list[Wave]:
        return waves_in(self.tree, self.columns.keys(), self.fixed)

    @property
    def shiftable_waves(self) -> list[Wave]:
        """Those whose phase can be moved by whole turns, since no penalty or bound reads its value."""
        literal = {*self.bounds, *(self.penalty.names() if self.penalty else ())}
        return [wave for wave in self.waves if wave.phase and wave.phase not in literal]
