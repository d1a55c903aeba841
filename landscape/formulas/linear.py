"""Solving outright for the parameters that enter a formula linearly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from landscape.formulas.expression import on_host
from landscape.formulas.structure import Structure
from landscape.formulas.waves import Wave, jointly_linear

_INDEPENDENT = 1e-11  # a direction that is weaker than this is rounding, and must not be fitted


@dataclass(frozen=True, eq=False)
class LinearPart:
    """A wave's amplitude and phase count as two coefficients, of a sine and of a cosine."""

    model: Structure
    coefficients: tuple[str, ...]
    waves: tuple[Wave, ...]

    @staticmethod
    def of(model: Structure) -> "LinearPart":
        waves = {wave.amplitude: wave for wave in model.waves if wave.amplitude and wave.phase}
        chosen = jointly_linear(model.tree, [n for n in dict.fromkeys([*waves, *model.names]) if n not in model.fixed])
        return LinearPart(model, tuple(chosen), tuple(waves[name] for name in chosen if name in waves))

    @property
    def names(self) -> set[str]:
        return {*self.coefficients, *(str(wave.phase) for wave in self.waves)}

    @np.errstate(all="ignore")
    def design(self, points: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """The points by name with these parameters at zero; and for each, the weighted terms and what they must fit."""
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
        return values, design, (y - rest) * weight

    @np.errstate(all="ignore")
    def solve(self, points: np.ndarray) -> np.ndarray:
        """The points, one to a row, with these parameters at their least-squares values. A penalty plays no part."""
        if not self.coefficients:
            return points
        names = self.model.names
        values, design, target = self.design(points)
        size = np.abs(design).max(axis=1, keepdims=True)
        pairs = [
            (self.coefficients.index(str(w.amplitude)), len(self.coefficients) + k) for k, w in enumerate(self.waves)
        ]
        for pair in pairs:  # scaled alike, or a sine that is zero at every point would be blown up into noise
            size[:, :, pair] = size[:, :, pair].max(axis=2, keepdims=True)
        size[size < 1e-290] = 1
        found = np.einsum("rkn,rn->kr", np.linalg.pinv(design / size, rtol=_INDEPENDENT), target) / size[:, 0].T

        solved = dict(zip(self.coefficients, found[:, :, None], strict=False))
        for wave, (sine, cosine) in zip(self.waves, pairs, strict=True):
            solved[str(wave.amplitude)] = np.hypot(found[sine], found[cosine])[:, None]
            solved[str(wave.phase)] = np.arctan2(found[cosine], found[sine])[:, None] * wave.turn(values) / (2 * np.pi)
        return np.hstack([(values | solved)[name] for name in names])
