"""What is changed in a curve for a run whose scaling is left to us."""

import math
from dataclasses import replace

import numpy as np

from landscape.formulas.centring import Centring
from landscape.formulas.expression import CENTRED_X
from landscape.formulas.waves import find_offset
from landscape.problems.curves import LeastSquares, columns_of, formula_of, structure_of, tree_of, waves_of
from landscape.problems.problem import Problem


def centred(problem: Problem) -> tuple[Problem, Centring]:
    """The problem with x centred, in float64, within each wave whose phase is free to absorb the shift."""
    if (formula := formula_of(problem.loss)) is None or not (waves := tuple(structure_of(problem).shiftable_waves)):
        return problem, Centring()
    assert isinstance(problem.loss, LeastSquares)
    columns, rest = columns_of(problem), problem.data[1:]
    centre = float(columns["x"].min() + columns["x"].max()) / 2
    centring = Centring(problem.layout.names, waves, centre)
    shifted = centring.rewritten(formula.tree)
    if columns.keys() & shifted.names():
        data = (columns | {CENTRED_X: columns["x"] - centre}, *rest)
        return replace(problem, loss=replace(problem.loss, model=replace(formula, tree=shifted)), data=data), centring
    # The same formula, and so the same compiled code.
    return replace(problem, data=(columns["x"] - centre, *rest)), centring


def typical_amplitude(problem: Problem) -> float:
    return math.sqrt(2) * float(np.std(problem.data[1])) or 1.0


def with_starts_from_data(problem: Problem) -> Problem:
    """Start a sinusoid's unset amplitude and offset at the spread and the mean of the data."""
    tree = tree_of(problem.loss)
    if tree is None or not (waves := waves_of(problem)):
        return problem
    values = {wave.amplitude: typical_amplitude(problem) for wave in waves}
    values[find_offset(tree, problem.fixed | columns_of(problem).keys())] = float(np.mean(problem.data[1]))
    free = problem.unset - problem.bounds.keys()
    return problem.start_at({name: value for name, value in values.items() if name and name in free})
