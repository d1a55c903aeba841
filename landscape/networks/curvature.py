"""What the Hessian's products with vectors can tell, for a problem of any size."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from landscape.errors import InputError, whole_number
from landscape.networks.hessian import Hessian
from landscape.networks.lanczos import NoAnswerError, quadrature
from landscape.networks.slices import AROUND, CENTRE, check_sliceable
from landscape.planning.precision import weights_precision
from landscape.problems.planes import Slice, slice_of
from landscape.problems.problem import Problem, check_is_problem
from landscape.results.kinds import SPECTRUM
from landscape.results.schema import stamped
from landscape.results.settings import Settings
from landscape.sweep.axes import Axes, check_memory
from landscape.sweep.execution import Execution
from landscape.sweep.executor import Work
from landscape.sweep.starts import sweep_settings

_MAX_STEPS = 2000
_MAX_PROBES = 100_000
_VALUES = 1001


class Estimate(NamedTuple):
    value: float
    error: float
    """One standard error."""


def hessian_of(problem: Problem, batch_size: int | None, precision: str) -> Hessian:
    check_is_problem(problem)
    dtype = (chosen := weights_precision(problem, precision)).dtype
    problem.check_constants()
    problem.check_loss(dtype=dtype)
    problem.check_loss(with_gradient=True, dtype=dtype)
    if len(problem.fixed) == problem.layout.size:
        raise InputError("Every parameter is fixed, so there is no curvature to measure.")
    return Hessian.of(problem, chosen, batch_size)


def curvature_settings(hessian: Hessian) -> Settings:
    return sweep_settings(hessian.problem, Axes({})) | {"free": hessian.size}


@contextmanager
def _answering() -> Iterator[None]:
    try:
        yield
    except NoAnswerError as error:
        raise InputError(f"At these parameters, the Hessian's products with vectors {error}.") from None


def sharpness(
    problem: Problem, k: int | None = None, *, batch_size: int | None = None, precision: str = "auto", seed: int = 0
) -> Any:
    """The Hessian's largest eigenvalue. Largest means most positive, however large a negative one is.

    Args:
        problem: It is taken at the problem's parameters, and over those that are not fixed.
        k: Asks for so many of the largest.
        batch_size, precision: As for a slice in `grid`, but float64 takes over where float32 would change the answer.
        seed: For the random vectors.

    Returns:
        A number or, with `k`, an array in descending order.

    >>> saddle = Problem(lambda p, _: p["x"] ** 2 - 10 * p["y"] ** 2, {"x": 0.0, "y": 0.0})
    >>> round(sharpness(saddle), 6), sharpness(saddle, k=2).round(6).tolist()
    (2.0, [2.0, -20.0])
    """
    if k is None:
        return float(_largest(problem, None, batch_size, precision, seed)[0][0])
    return _largest(problem, whole_number("k", k), batch_size, precision, seed)[0]


def _largest(
    problem: Problem, count: int | None, batch_size: int | None, precision: str, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues, and their vectors if a count is given."""
    hessian, seed = hessian_of(problem, batch_size, precision), whole_number("seed", seed, 0)
    if count is not None:
        if count > hessian.size:
            raise InputError(f"{count:,} eigenvalues need as many free parameters, and there are {hessian.size:,}.")
        check_memory(hessian.size, 8 * (6 * count + 24))
    with _answering():
        return hessian.largest(problem.vector, count, seed)


def hessian_plane(problem: Problem, *, batch_size: int | None = None, precision: str = "auto", seed: int = 0) -> Slice:
    """The plane of the unit eigenvectors of the Hessian's two largest eigenvalues.

    Args:
        problem, batch_size, precision, seed: As for `sharpness`.

    Returns:
        A `Slice`, with the problem's parameters at u = v = 0.

    >>> saddle = Problem(lambda p, _: p["x"] ** 2 - 10 * p["y"] ** 2, {"x": 0.0, "y": 0.0})
    >>> np.round(hessian_plane(saddle).record["eigenvalues"], 6).tolist()
    [2.0, -20.0]
    """
    check_sliceable(problem)
    values, vectors = _largest(problem, 2, batch_size, precision, seed)
    basis = np.vstack([problem.vector, np.zeros((2, problem.layout.size))])
    basis[1:, problem.is_free] = vectors * np.sign(vectors[[0, 1], np.abs(vectors).argmax(axis=1)])[:, None]
    text = "the plane of the Hessian's top two eigenvectors"
    return slice_of(problem, basis, AROUND, text, marks=CENTRE, eigenvalues=values.tolist())


def hessian_trace(
    problem: Problem,
    probes: int = 100,
    *,
    batch_size: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Estimate:
    """Hutchinson's estimate of the Hessian's trace: the mean of zᵀHz over random vectors of signs.

    Args:
        problem, batch_size, precision, seed: As for `sharpness`.
        probes: How many vectors.
        threads, progress: As for `basins`.

    Returns:
        Its `value` and its standard `error`.

    >>> np.round(hessian_trace(Problem(lambda p, _: (p**2).sum(), np.ones(5))), 6).tolist()
    [10.0, 0.0]
    """
    hessian = hessian_of(problem, batch_size, precision)
    return _trace(hessian, *_probed(hessian, probes, 1, seed, Execution(None, threads, progress)))


def spectral_density(
    problem: Problem,
    probes: int = 10,
    steps: int = 80,
    *,
    width: float | None = None,
    batch_size: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> xr.Dataset:
    """The density of the Hessian's eigenvalues, by stochastic Lanczos quadrature.

    Args:
        problem, batch_size, precision, seed: As for `sharpness`.
        probes: How many random vectors.
        steps: Of Lanczos's method, for each.
        width: The standard deviation of the Gaussian that smooths it. By default the spectrum's range over the `steps`,
            which is about as fine as those can resolve.
        threads, progress: As for `basins`.

    Returns:
        A Dataset with the `density` and the `trace`, each with its standard error. `ls.plot` draws it.

    >>> saddle = Problem(lambda p, _: p["x"] ** 2 - 10 * p["y"] ** 2, {"x": 0.0, "y": 0.0})
    >>> round(spectral_density(saddle, probes=2, steps=2)["trace"].item(), 6)
    -18.0
    """
    hessian, steps = hessian_of(problem, batch_size, precision), whole_number("steps", steps, 1, _MAX_STEPS)
    if width is not None and not 0 < width < np.inf:
        raise InputError(f"width must be above 0, not {width!r}.")
    nodes, masses = _probed(hessian, probes, steps, seed, Execution(None, threads, progress))
    width = float(width or max(np.ptp(nodes) / steps, 1e-3 * np.abs(nodes).max()) or 1)
    low, high = nodes.min() - 5 * width, nodes.max() + 5 * width
    values = np.linspace(low, high, int(np.clip(2 * (high - low) / width, _VALUES, 20 * _VALUES)))
    each = np.array(
        [np.exp(-0.5 * ((values[:, None] - at) / width) ** 2) @ mass for at, mass in zip(nodes, masses, strict=True)]
    )
    each /= width * np.sqrt(2 * np.pi)
    trace = _trace(hessian, nodes, masses)
    variables = {
        "density": ("eigenvalue", each.mean(axis=0)),
        "density_error": ("eigenvalue", each.std(axis=0, ddof=1) / np.sqrt(len(each))),
        "node": (("probe", "order"), nodes),
        "mass": (("probe", "order"), masses),
        "trace": trace.value,
        "trace_error": trace.error,
    }
    settings = curvature_settings(hessian) | {"axes": ["eigenvalue"], "width": width}
    return stamped(xr.Dataset(variables, {"eigenvalue": values}), SPECTRUM, settings)


def _probed(
    hessian: Hessian, probes: int, steps: int, seed: int, execution: Execution
) -> tuple[np.ndarray, np.ndarray]:
    """Each probe's nodes, and their masses."""
    seed, probes = whole_number("seed", seed, 0), whole_number("probes", probes, 2, _MAX_PROBES)
    with _answering():
        suited = hessian.suited_to(vector := hessian.problem.vector)

        def job(index: np.ndarray) -> dict[str, np.ndarray]:
            signs = (np.random.default_rng([seed, probe]).choice([-1.0, 1.0], suited.size) for probe in index.tolist())
            product = suited.at(vector)
            return {"rule": np.array([quadrature(product, start, steps) for start in signs])}

        work = Work(job, 1, 16 * steps, "Probing", is_heavy=True)
        rules = work.rows(Axes({"probe": np.arange(probes)}), execution)["rule"]
    return rules[:, 0], rules[:, 1]


def _trace(hessian: Hessian, nodes: np.ndarray, masses: np.ndarray) -> Estimate:
    each = hessian.size * (nodes * masses).sum(axis=1)
    return Estimate(float(each.mean()), float(each.std(ddof=1) / np.sqrt(len(each))))
