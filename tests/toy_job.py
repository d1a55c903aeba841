"""A whole job in one file: the length of the loss's gradient at each point. docs/architecture.md walks through it."""

from functools import partial

import numpy as np

from landscape.jobs.inputs import checked_axes
from landscape.planning.fingerprints import problem_fingerprint
from landscape.plots.figure import Drawing
from landscape.results.kinds import Kind
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.job import Job, run
from landscape.sweep.starts import points_at, sweep_settings


def draw(ax, result, _):
    [name] = result["slope"].dims
    ax.plot(result[name], result["slope"])
    ax.set(xlabel=name, ylabel="length of the gradient")


SLOPES = Kind("slopes", "a map of slopes", per_point="slope", figure=Drawing(draw))


def slopes(problem, axes, **options):
    axes = checked_axes(problem, axes)
    evaluator = Evaluator.of(problem, axes.size)

    def lengths(index):
        points = points_at(problem, axes.at(index), len(index))
        return {"slope": np.linalg.norm(evaluator.gradients(points), axis=1)}

    work = Work(lengths, tile=32, bytes_each=16 * problem.layout.size, title="Differentiating")
    fingerprint = partial(problem_fingerprint, "slopes", problem, axes)
    return run(Job(SLOPES, axes, work, sweep_settings(problem, axes), 8, fingerprint), Execution(**options))
