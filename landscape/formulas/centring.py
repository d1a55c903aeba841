"""Measuring phases from the middle of the data.

Far from x = 0, the smallest change of frequency swings the phase through many turns, which twists
each well into a thin valley and leaves float32 with no digits for it.
"""

from dataclasses import dataclass

import numpy as np

from landscape.formulas.expression import CENTRED_X, Node, name
from landscape.formulas.waves import Wave


@dataclass(frozen=True)
class Centring:
    """The way between the user's parameters and centred ones. With no waves, they are the same."""

    names: tuple[str, ...] = ()
    waves: tuple[Wave, ...] = ()
    centre: float = 0.0

    def rewritten(self, tree: Node) -> Node:
        """The formula, with the centred column in place of x within these waves."""
        for wave in self.waves:
            tree = tree.replace(wave.call, wave.call.replace(name("x"), name(CENTRED_X)))
        return tree

    def to_centred(self, points: np.ndarray) -> np.ndarray:
        return self._moved(points, self.centre)

    def to_raw(self, points: np.ndarray) -> np.ndarray:
        return self._moved(points, -self.centre)

    def _moved(self, points: np.ndarray, origin: float) -> np.ndarray:
        if not self.waves:
            return points
        values = dict(zip(self.names, np.moveaxis(points, -1, 0), strict=True))
        with np.errstate(all="ignore"):
            phases = {wave.phase: wave.phase_for(wave.angle(values, origin), values) for wave in self.waves}
        return np.stack([phases.get(text, values[text]) for text in self.names], axis=-1)
