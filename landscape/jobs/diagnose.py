"""Why one run misses the best fit, and what to change."""

from dataclasses import replace
from functools import partial

from landscape.fitting.diagnosis import Diagnosis, explain
from landscape.jobs.basins import basins, searching_descent
from landscape.jobs.inputs import checked_axes
from landscape.jobs.saddles import links_between
from landscape.optimisers.descent import Descent
from landscape.planning.run_spec import specify_runs
from landscape.problems.curves import is_curve
from landscape.problems.problem import Problem
from landscape.sweep.execution import Execution


def diagnose(
    problem: Problem, descent: Descent | None = None, *, threads: int | None = None, progress: bool | None = None
) -> Diagnosis:
    """Run the optimiser from the problem's own start, and say what goes wrong and what to change.

    Args:
        problem: With the start that is in question.
        descent: For a curve it is by default Levenberg–Marquardt, the method of `curve_fit`.
        threads, progress: As for `basins`.

    Returns:
        A `Diagnosis`, which prints in a few lines. Each piece of its `advice` has been run, and reaches the best fit.
        Its `why` has the barrier between the run's well and the best fit, and any amplitude that collapsed.

    >>> import landscape as ls
    >>> found = ls.diagnose(ls.sinusoid().start_at(b=2))
    >>> list(found.causes), found.advice[0].problem.start["b"] < 1.5
    (['wrong basin'], True)
    """
    label, execution = partial(basins, threads=threads, progress=progress), Execution(None, threads, progress)
    axes = checked_axes(problem, {})
    descent = descent or searching_descent(problem)
    specify_runs(problem, axes, descent)  # so that it is refused before the search
    overview = label(replace(problem, ranges={}) if is_curve(problem) else problem, report=False)
    return explain(
        problem,
        descent,
        label(problem, {}, descent),
        overview,
        label,
        lambda minima: links_between(problem, minima, execution)[1],
    )
