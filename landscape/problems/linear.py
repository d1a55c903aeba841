"""Solving outright for the parameters that enter a formula linearly."""

from dataclasses import dataclass

import numpy as np

from landscape.problems.curves import tree_of
from landscape.problems.expression import on_host
from landscape.problems.problem import Problem
from landscape.problems.waves import Wave, degree, find_waves

_INDEPENDENT = 1e-11  # a direction that is weaker than this is rounding, and must not be fitted


@dataclass(frozen=True, eq=False)
class LinearPart:
    """A wave's amplitude and phase count as two coefficients, of a sine and of a cosine."""

    problem: Problem
    coefficients: tuple[str, ...]
    waves: tuple[Wave, ...]

    @staticmethod
    def of(problem: Problem) -> "LinearPart":
        if (tree := tree_of(problem.loss)) is None:
            return LinearPart(problem, (), ())
        waves = {wave.amplitude: wave for wave in find_waves(tree, problem.fixed) if wave.amplitude and wave.phase}
        chosen: list[str] = []
        for name in dict.fromkeys([*waves, *problem.layout.names]):
            if name not in problem.fixed and degree(tree, *chosen, name) == 1:
                chosen.append(name)
        return LinearPart(problem, tuple(chosen), tuple(waves[name] for name in chosen if name in waves))

    @property
    def names(self) -> set[str]:
        return {*self.coefficients, *(str(wave.phase) for wave in self.waves)}

    @np.errstate(all="ignore")
    def solve(self, points: np.ndarray) -> np.ndarray:
        """The points, one to a row, with these parameters at their least-squares values. A penalty plays no part."""
        if not self.coefficients:
            return points
        tree, (x, y, *sigma), names = tree_of(self.problem.loss), self.problem.data, self.problem.layout.names
        assert tree is not None
        values = dict(zip(names, points.T[:, :, None], strict=True))
        values |= dict.fromkeys(self.names, np.zeros((len(points), 1)))

        def model(changes: dict[str, np.ndarray | float]) -> np.ndarray:
            return np.broadcast_to(on_host(tree, {**values, **changes, "x": x}), (len(points), len(x)))

        rest, weight = model({}), 1 / sigma[0] if sigma else 1
        quarter_on = [{str(wave.amplitude): 1.0, str(wave.phase): wave.turn(values) / 4} for wave in self.waves]
        terms = [*({name: 1.0} for name in self.coefficients), *quarter_on]
        design, target = np.stack([(model(term) - rest) * weight for term in terms], axis=-1), (y - rest) * weight
        design[~np.isfinite(design).all(axis=(1, 2))] = 0

        size = np.abs(design).max(axis=1, keepdims=True)
        pairs = [
            (self.coefficients.index(str(w.amplitude)), len(self.coefficients) + k) for k, w in enumerate(self.waves)
        ]
        for pair in pairs:  # scaled alike, or a sine that is zero at every point would be blown up into noise
            size[:, :, pair] = size[:, :, pair].max(axis=2, keepdims=True)
        size[size == 0] = 1
        found = np.einsum("rkn,rn->kr", np.linalg.pinv(design / size, rtol=_INDEPENDENT), target) / size[:, 0].T

        solved = dict(zip(self.coefficients, found[:, :, None], strict=False))
        for wave, (sine, cosine) in zip(self.waves, pairs, strict=True):
            solved[str(wave.amplitude)] = np.hypot(found[sine], found[cosine])[:, None]
            solved[str(wave.phase)] = np.arctan2(found[cosine], found[sine])[:, None] * wave.turn(values) / (2 * np.pi)
        return np.hstack([(values | solved)[name] for name in names])
