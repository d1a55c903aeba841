"""Axes for a user who gave none."""

import math
from dataclasses import replace

import numpy as np

from landscape.errors import InputError, worded
from landscape.fitting.frequencies import STARTS_PER_WELL, Scan, scannable_waves
from landscape.formulas.waves import Wave
from landscape.problems.adapting import typical_amplitude
from landscape.problems.curves import columns_of, waves_of
from landscape.problems.planes import Slice
from landscape.problems.problem import Problem

SIDE = 256
_MAX_SCAN_WORK = 3e8  # frequencies × points, which 10,000 evenly spaced points stay under
_MAP_WORK = 1.2e7  # starts × points, about five seconds' worth


def default_axes(problem: Problem, side: int = SIDE) -> dict[str, np.ndarray]:
    """The problem's own ranges; or a sinusoid's amplitude and frequency; or two parameters around their starts."""
    axes = _unbounded_axes(problem, side)
    return {
        name: np.unique(np.clip(v, *problem.bounds[name])) if name in problem.bounds else v for name, v in axes.items()
    }


def _unbounded_axes(problem: Problem, side: int) -> dict[str, np.ndarray]:
    if problem.ranges:
        side = problem.side if isinstance(problem, Slice) else side
        return {name: np.linspace(*span, side) for name, span in problem.ranges.items()}
    start = problem.start
    if waves := scannable_waves(problem):
        axes = _amplitude_and_frequency(problem, waves[0], side // 4)
        return {name: v if name in problem.unset else np.union1d(v, [start[name]]) for name, v in axes.items()}
    free = [name for name in problem.layout.names if name not in problem.fixed]
    half = int(np.clip(math.sqrt(_MAP_WORK / (problem.points or 1)), 16, side)) // 4 * 2 - 1
    # An odd number of steps to each side keeps the start on the map, and zero, where models tend to be singular, off.
    steps = 2 * np.arange(-half, half + 1) / half
    return {name: start[name] + (abs(start[name]) or 1) * steps for name in free[:2]}


def frequencies_to_scan(problem: Problem, name: str, low: float, high: float) -> int:
    """How many evenly spaced values of a parameter it takes to enter every well, or 0 if it is no frequency."""
    waves = [wave for wave in waves_of(problem, with_fixed=True) if wave.frequency == name]
    if not waves:
        return 0
    with np.errstate(all="ignore"):
        omega = waves[0].omega({**problem.start, name: np.array([low, high])})
        wells = np.ptp(omega) * np.ptp(columns_of(problem)["x"]) / (2 * np.pi)
    return math.ceil(STARTS_PER_WELL * wells) if np.isfinite(wells) else 0


def frequency_scan(problem: Problem, wave: Wave) -> Scan:
    """One that enters every well up to the data's typical Nyquist frequency."""
    scan = Scan.of(problem, wave)
    count, name = max(math.ceil(scan.typical_nyquist / scan.step), SIDE), wave.frequency
    if count * len(problem.data[1]) > _MAX_SCAN_WORK:
        raise InputError(
            f"A map up to the Nyquist frequency needs {count:,} frequencies for {len(problem.data[1]):,} points, and "
            f"their product may be {_MAX_SCAN_WORK:.0e} at most. "
            + worded(f"Give an axis of {name}.", f"Give a range with --vary {name}=LOW:HIGH:N.")
        )
    return replace(scan, first=scan.typical_nyquist / count, step=scan.typical_nyquist / count, count=count)


def _amplitude_and_frequency(problem: Problem, wave: Wave, most_rows: int) -> dict[str, np.ndarray]:
    assert wave.frequency is not None
    whole = frequency_scan(problem, wave)
    scan = np.sort(whole.values(np.arange(whole.count)))
    if not wave.amplitude:
        return {wave.frequency: scan}
    rows = int(np.clip(_MAP_WORK / (len(scan) * len(problem.data[1])), 3, most_rows))
    return {wave.amplitude: typical_amplitude(problem) * np.linspace(0.1, 1.5, rows), wave.frequency: scan}
