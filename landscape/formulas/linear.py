"""The parameters that enter a formula linearly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from landscape.formulas.expression import on_host
from landscape.formulas.structure import Structure
from landscape.formulas.waves import Wave, jointly_linear


@dataclass(frozen=True, eq=False)
class LinearPart:
    """A wave's amplitude and phase count as two coefficients, of a sine and of a cosine."""

    model: Structure
    coefficients: tuple[str, ...]
    waves: tuple[Wave, ...]

    @staticmethod
    def of(model: Structure, probed: tuple[str, ...] = ()) -> LinearPart:
        """For a function, which has no structure, it is what it has been `probed` to be."""
        if model.tree is None:
            return LinearPart(model, probed, ())
        waves = {wave.amplitude: wave for wave in model.waves if wave.amplitude and wave.phase}
        chosen = jointly_linear(model.tree, [n for n in dict.fromkeys([*waves, *model.names]) if n not in model.fixed])
        return LinearPart(model, tuple(chosen), tuple(waves[name] for name in chosen if name in waves))

    @property
    def names(self) -> set[str]:
        return {*self.coefficients, *(str(wave.phase) for wave in self.waves)}

    @np.errstate(all="ignore")
    def terms(self, points: np.ndarray) -> np.ndarray:
        """By point, row and coefficient, the weighted terms that those multiply."""
        tree, (y, *sigma), columns = self.model.tree, self.model.targets, self.model.columns
        assert tree is not None
        values = dict(zip(self.model.names, points.T[:, :, None], strict=True))
        values |= dict.fromkeys(self.names, np.zeros((len(points), 1)))

        def model(changes: Mapping[str, Any]) -> np.ndarray:
            return np.broadcast_to(on_host(tree, {**values, **changes, **columns}), (len(points), len(y)))

        rest, weight = model({}), 1 / sigma[0] if sigma else 1
        # A step as large as the rest of the model, which would otherwise round a small term away.
        step = np.fmax(1e8 * np.abs(rest).max(axis=1, keepdims=True), 1.0)
        terms = [{name: step} for name in self.coefficients]
        terms += [{str(wave.amplitude): step, str(wave.phase): wave.turn(values) / 4} for wave in self.waves]
        design = np.empty((len(points), len(y), len(terms)))
        for place, term in enumerate(terms):
            design[:, :, place] = (model(term) - rest) * (weight / step)
        design[~np.isfinite(design).all(axis=(1, 2))] = 0
        return design
