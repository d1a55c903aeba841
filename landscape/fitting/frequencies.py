"""Which frequencies the data can tell apart, and which of them are worth a start."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from landscape.errors import InputError, worded
from landscape.formulas.linear import LinearPart
from landscape.formulas.waves import Wave
from landscape.kernels.separable import INDEPENDENT
from landscape.kernels.spectrum import FourierSums
from landscape.problems.curves import as_squares, columns_of, sinusoid, structure_of, targets_of, waves_of
from landscape.problems.problem import Problem
from landscape.sweep.axes import Axes
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.supervision import checkpoint

STARTS_PER_WELL = 5  # so that one is near its bottom
MAX_FREQUENCIES = 20_000_000  # which bounds a scan's memory
_MIN_FREQUENCIES = 256
_BEYOND_AVERAGE_NYQUIST = 30  # uneven points can show frequencies far above it
_USUAL_FREQUENCIES = 4_000_000
_AT_ONCE, _AT_ONCE_FOR_A_ROW = (
    (2**13, 2**18),
    16,
)  # frequencies: few stay in the cache, and many repay a visit to the rows
_OVERSAMPLING = 1.25  # the least that FINUFFT offers, which suits many more frequencies than points
_EVEN = 0.95  # the window function at which the points count as a grid
_CLEARLY_BETTER = 30  # in χ²
_EXACTLY_EVEN = 1e-9  # but for rounding
_RIDGE = 1e-7  # which keeps the equations solvable where the sine vanishes at every point
_UNCHANGED = 1e-6  # of a term that does not depend on the frequency


def scannable_waves(problem: Problem) -> list[Wave]:
    """One wave for each free parameter through which an angular frequency can be set: the slowest that it sets."""
    trial, start = np.array([0.3, 1.7]), problem.start

    def can_be_set(wave: Wave, frequency: str) -> bool:
        return np.allclose(wave.omega({**start, frequency: wave.frequency_for(trial, start)}), trial)

    found: dict[str, Wave] = {}
    with np.errstate(all="ignore"):
        for wave in waves_of(problem):
            if (name := wave.frequency) and can_be_set(wave, name):
                rivals = [found.get(name, wave), wave]
                found[name] = min(rivals, key=lambda rival: abs(rival.omega({**start, str(name): 1.0})))
    return list(found.values())


def window(x: np.ndarray, omega: np.ndarray) -> np.ndarray:
    """How alike, from 0 to 1, two waves look at these points if their frequencies differ by `omega`."""
    return np.array([abs(np.exp(1j * value * (x - x[0])).mean()) for value in np.ravel(omega)]).reshape(np.shape(omega))


@dataclass(frozen=True, eq=False)
class Scan:
    """The angular frequencies `first + step * range(count)`, several to each well of the loss."""

    problem: Problem
    wave: Wave
    first: float
    step: float
    count: int
    typical_nyquist: float
    nyquist: float | None
    """Where the points lie on or near an even grid, its Nyquist frequency."""
    execution: Execution = field(default_factory=Execution)

    @staticmethod
    def of(problem: Problem, wave: Wave) -> Scan:
        problem, x = as_squares(problem), np.unique(columns_of(problem)["x"])
        if len(x) < 2:
            raise InputError(
                f"{problem.description.labels[0]} is constant: it is {x[0]:g} in every row, so it has no frequency."
            )
        gaps, span, name = np.diff(x), np.ptp(x), str(wave.frequency)
        close = np.quantile(gaps, 0.1, method="lower")
        spacing = span / np.round(gaps / gaps[(gaps > close / 1.5) & (gaps < 1.5 * close)].mean()).sum()
        evenness, average = float(window(x, np.array(2 * np.pi / spacing))), np.pi / gaps.mean()
        nyquist = np.pi / spacing if evenness > _EVEN else None

        # With no phase to absorb it, the distance from x = 0 narrows the wells.
        kinds = {other.call.operation for other in waves_of(problem) if other.frequency == name}
        reach = span if wave.phase or len(kinds) > 1 else max(span, 2 * np.abs(x).max())
        fastest = max(
            abs(other.omega({**problem.start, name: 1.0})) for other in waves_of(problem) if other.frequency == name
        )
        step = 2 * np.pi / (STARTS_PER_WELL * reach * fastest / abs(wave.omega({**problem.start, name: 1.0})))
        if nyquist and evenness > 1 - _EXACTLY_EVEN:
            low, high = 0.0, nyquist
        else:
            wanted = max(np.pi / close, _BEYOND_AVERAGE_NYQUIST * average) * (1 if nyquist is None else 0.2)
            low, high = 0.0, max(min(wanted, _USUAL_FREQUENCIES * step), nyquist or average)
        if name in problem.bounds:
            low, high = _bounded(wave, problem, high)
        count = max(math.ceil((high - low) / step), _MIN_FREQUENCIES)
        if count > MAX_FREQUENCIES:
            example = worded(f"problem.bound({name}=(low, high))", f"--bound {name}=LOW:HIGH")
            raise InputError(
                f"A scan of {name} needs {count:,} frequencies, and the limit is {MAX_FREQUENCIES:,}. "
                f"Narrow it with {example}{'' if wave.phase else ', or give the wave a phase'}."
            )
        step = (high - low) / count
        typical = nyquist or np.pi / np.median(gaps)
        return Scan(problem, wave, low + step / 2, step, count, typical, None if name in problem.bounds else nyquist)

    @property
    def span(self) -> tuple[float, float]:
        return max(self.first - self.step / 2, 0.0), self.first + (self.count - 0.5) * self.step

    def values(self, index: np.ndarray) -> np.ndarray:
        """The frequency parameter at these places of the scan."""
        name = str(self.wave.frequency)
        values = self.wave.frequency_for(self.first + self.step * index, self.problem.start)
        return -values if self.problem.bounds.get(name, (0, 1))[1] <= 0 else values

    def without_aliases(self, point: np.ndarray) -> Scan:
        """Nearly even points give near copies of each well. Those stay out, unless one is clearly the better fit."""
        if self.nyquist is None or (below := math.ceil(self.nyquist / self.step)) >= self.count:
            return self
        left, rows = self.misfits(point), len(self.problem.data[1])
        if rows * (left[:below].min() - left.min()) > _CLEARLY_BETTER * left.min():
            return self
        return replace(self, count=below)

    def promising(self, point: np.ndarray, most: int) -> np.ndarray:
        """Places in the scan: all of them, or if they are too many, those around the deepest wells."""
        if self.count <= most:
            return np.arange(self.count)
        left = self.misfits(point)
        wells = dips(left, max(most // (2 * STARTS_PER_WELL + 1), 1))
        return np.unique(np.clip(wells[:, None] + np.arange(-STARTS_PER_WELL, STARTS_PER_WELL + 1), 0, self.count - 1))

    def misfits(self, point: np.ndarray) -> np.ndarray:
        """The sum of squares left by the best sinusoid at each frequency, beside the model's other linear terms."""
        x, (_, y, *sigma) = columns_of(self.problem)["x"], self.problem.data
        weight = 1 / sigma[0] if sigma else np.ones_like(y)
        others = np.column_stack([weight, self._other_terms(point)])
        directions, sizes, _ = np.linalg.svd(
            others / np.maximum(np.abs(others).max(axis=0), 1e-290), full_matrices=False
        )
        basis = directions[:, sizes > INDEPENDENT * sizes[0]]
        residual = weight * y - basis @ (basis.T @ (weight * y))
        x = x - (x.min() + x.max()) / 2
        strengths, total = weight * np.vstack([residual, basis.T]), (weight**2).sum()

        size = min(self.count, int(np.clip(_AT_ONCE_FOR_A_ROW * len(x), *_AT_ONCE)))

        def stretches(numbers: np.ndarray) -> dict[str, np.ndarray]:
            sums, doubled_sums = (
                FourierSums(k * x, rows, self.step, size, 1e-9, _OVERSAMPLING)
                for k, rows in ((1, len(strengths)), (2, 1))
            )
            gains = np.empty((len(numbers), size))
            for place, middle in enumerate(self.first + self.step * (numbers * size + size // 2)):
                checkpoint()
                (overlap, *shared), [doubled] = (
                    sums.around(middle, strengths),
                    doubled_sums.around(middle, weight[None] ** 2),
                )
                # The 2 × 2 normal equations of a cosine and a sine, written with complex numbers.
                even = total - sum(map(_squared, shared)) + _RIDGE * total
                odd = doubled - sum(item**2 for item in shared)
                gains[place] = (
                    2 * (even * _squared(overlap) - (odd.conj() * overlap**2).real) / (even**2 - _squared(odd))
                )
            return {"gain": gains}

        numbers = Axes({"stretch": np.arange(math.ceil(self.count / size))})
        gains = Work(stretches, 1, 8 * size, "Scanning").rows(numbers, self.execution)["gain"]
        return np.maximum(residual @ residual - gains.ravel()[: self.count], 0)

    def _other_terms(self, point: np.ndarray) -> np.ndarray:
        """The linear terms that do not depend on this frequency."""
        linear = LinearPart.of(structure_of(self.problem))
        if not linear.coefficients:
            return np.zeros((len(self.problem.data[1]), 0))
        pair = np.stack([point, point])
        pair[:, self.problem.index_of(str(self.wave.frequency))] = self.values(self.count * np.array([0.31, 0.47]))
        one, other = linear.terms(pair)
        return one[:, np.abs(one - other).max(axis=0) <= _UNCHANGED * np.abs(one).max(axis=0)]


def strongest_omegas(problem: Problem, residuals: np.ndarray, span: np.ndarray | None, most: int) -> np.ndarray:
    """The angular frequencies, within any span, of the sinusoids that best fit residuals that are divided by sigma."""
    sigma = targets_of(problem)[1]
    wave = sinusoid(columns_of(problem)["x"], np.nan_to_num(residuals * (1 if sigma is None else sigma)), sigma=sigma)
    wave = wave if span is None else wave.bound(b=tuple(span))
    scan = Scan.of(wave, scannable_waves(wave)[0]).without_aliases(wave.vector)
    return scan.values(dips(scan.misfits(wave.vector), most))


def _squared(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def dips(values: np.ndarray, most: int) -> np.ndarray:
    """The places of the lowest local minima."""
    padded = np.concatenate([[np.inf], values, [np.inf]])
    places = np.flatnonzero((values <= padded[:-2]) & (values < padded[2:]))
    return places[np.argsort(values[places], kind="stable")[:most]]


def _bounded(wave: Wave, problem: Problem, usual: float) -> tuple[float, float]:
    """The angular frequencies that the bounds allow. A side that they leave open ends where it would have."""
    low, high = problem.bounds[str(wave.frequency)]
    sizes = np.array([0.0 if low < 0 < high else min(abs(low), abs(high)), max(abs(low), abs(high))])
    with np.errstate(all="ignore"):
        ends = np.sort(np.abs(wave.omega({**problem.start, str(wave.frequency): np.clip(sizes, 1e-150, 1e150)})))
    return float(ends[0]), float(ends[1] if ends[1] < 1e100 else ends[0] + usual)
