"""Solving outright for a curve's linear parameters, at many points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from landscape.fitting.guesses import within_bounds
from landscape.formulas.linear import LinearPart
from landscape.kernels import separable
from landscape.problems.curves import structure_of
from landscape.problems.problem import Problem
from landscape.sweep.evaluator import Evaluator


@dataclass(frozen=True, eq=False)
class LinearSolver:
    problem: Problem
    """One of least squares."""
    runs: int
    probed: tuple[str, ...] = ()

    @cached_property
    def part(self) -> LinearPart:
        return LinearPart.of(structure_of(self.problem), self.probed)

    @cached_property
    def evaluator(self) -> Evaluator:
        return Evaluator.of(self.problem, self.runs)

    @np.errstate(all="ignore")
    def solve(self, points: np.ndarray) -> np.ndarray:
        """The points with those at their least-squares values, within the bounds. A penalty plays no part."""
        part, place = self.part, self.problem.index_of
        if not part.coefficients:
            return within_bounds(self.problem, points)
        points, places = points.copy(), tuple(map(place, part.coefficients))
        points[:, list(map(place, part.names))] = 0
        values, turns = (
            dict(zip(self.problem.layout.names, points.T, strict=True)),
            np.empty((len(points), len(part.waves))),
        )
        for k, wave in enumerate(part.waves):
            turns[:, k] = wave.turn(values)
        waves = tuple((place(str(wave.amplitude)), place(str(wave.phase))) for wave in part.waves)
        model = separable.Separable(self.evaluator.objective, places, waves)
        found = self.evaluator.map(separable.solve, (points, turns), copies=len(places), static=model)
        found[~np.isfinite(found).all(axis=1)] = 0
        points[:, places] = found[:, : len(places)]
        for (amplitude, phase), cosine, turn in zip(waves, found.T[len(places) :], turns.T, strict=True):
            points[:, phase] = np.arctan2(cosine, points[:, amplitude]) * turn / (2 * np.pi)
            points[:, amplitude] = np.hypot(points[:, amplitude], cosine)
        return within_bounds(self.problem, points)
