"""From which starts does this optimiser reach which minimum, and why?

Names are imported on first use, so that `import landscape` and `landscape --help` do not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from landscape.errors import InputError as InputError
    from landscape.io.files import load as load
    from landscape.jobs.atlas import Atlas as Atlas
    from landscape.jobs.basins import basins as basins
    from landscape.jobs.boundary import boundary as boundary
    from landscape.jobs.compare import compare as compare
    from landscape.jobs.descend import descend as descend
    from landscape.jobs.diagnose import diagnose as diagnose
    from landscape.jobs.functions import descent_fn as descent_fn
    from landscape.jobs.functions import loss_fn as loss_fn
    from landscape.jobs.grid import grid as grid
    from landscape.jobs.path import path as path
    from landscape.measures.basin_entropy import basin_entropy as basin_entropy
    from landscape.measures.robustness import robustness as robustness
    from landscape.measures.uncertainty_exponent import uncertainty_exponent as uncertainty_exponent
    from landscape.networks.barrier import barrier as barrier
    from landscape.networks.curvature import hessian_plane as hessian_plane
    from landscape.networks.curvature import hessian_trace as hessian_trace
    from landscape.networks.curvature import sharpness as sharpness
    from landscape.networks.curvature import spectral_density as spectral_density
    from landscape.networks.sharpness_along import sharpness_along as sharpness_along
    from landscape.networks.slices import line_between as line_between
    from landscape.networks.slices import plane_through as plane_through
    from landscape.networks.slices import principal_plane as principal_plane
    from landscape.networks.slices import random_plane as random_plane
    from landscape.networks.train import train as train
    from landscape.optimisers.batches import batches as batches
    from landscape.optimisers.descent import Descent as Descent
    from landscape.plots.export import save as save
    from landscape.plots.figure import plot as plot
    from landscape.problems.curves import curve as curve
    from landscape.problems.curves import sinusoid as sinusoid
    from landscape.problems.problem import Problem as Problem
    from landscape.problems.sources import open_problem as open_problem
    from landscape.results.scores import scores as scores
    from landscape.results.shares import shares as shares
    from landscape.results.stability import stability_limit as stability_limit
    from landscape.results.status import Outcome as Outcome
    from landscape.results.status import Status as Status
    from landscape.sweep.sampling import sample as sample
    from landscape.sweep.supervision import supervised as supervised

_HOMES = {
    "Atlas": "jobs.atlas",
    "Descent": "optimisers.descent",
    "InputError": "errors",
    "Outcome": "results.status",
    "Problem": "problems.problem",
    "Status": "results.status",
    "barrier": "networks.barrier",
    "basin_entropy": "measures.basin_entropy",
    "basins": "jobs.basins",
    "batches": "optimisers.batches",
    "boundary": "jobs.boundary",
    "compare": "jobs.compare",
    "curve": "problems.curves",
    "descend": "jobs.descend",
    "descent_fn": "jobs.functions",
    "diagnose": "jobs.diagnose",
    "grid": "jobs.grid",
    "hessian_plane": "networks.curvature",
    "hessian_trace": "networks.curvature",
    "line_between": "networks.slices",
    "load": "io.files",
    "loss_fn": "jobs.functions",
    "open_problem": "problems.sources",
    "path": "jobs.path",
    "plane_through": "networks.slices",
    "plot": "plots.figure",
    "principal_plane": "networks.slices",
    "random_plane": "networks.slices",
    "robustness": "measures.robustness",
    "sample": "sweep.sampling",
    "save": "plots.export",
    "scores": "results.scores",
    "shares": "results.shares",
    "sharpness": "networks.curvature",
    "sharpness_along": "networks.sharpness_along",
    "sinusoid": "problems.curves",
    "spectral_density": "networks.curvature",
    "stability_limit": "results.stability",
    "supervised": "sweep.supervision",
    "train": "networks.train",
    "uncertainty_exponent": "measures.uncertainty_exponent",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'landscape' has no attribute {name!r}")
    return getattr(import_module(f"landscape.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])
