"""One record for each kind of result. All that differs between kinds is here, or is named here."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
import xarray as xr

from landscape.errors import InputError
from landscape.results.status import ENDING_FLAGS, OUTCOME_FLAGS, flag_attributes

_KINDS: dict[str, Kind] = {}


@dataclass(frozen=True, eq=False)
class Kind:
    """Making one registers it. A part may be given as "module:name", and is then imported only when it is needed."""

    name: str
    """As it is stored."""
    noun: str
    per_point: str | None
    """A variable with one value for each point of the sweep. None if the result is one curve, and no sweep."""
    figure: Any
    """A `Drawing`."""
    summary: Callable[[xr.Dataset], list[str]] | str = "landscape.results.summary:describe"
    """Lines for people."""
    record: Callable[[xr.Dataset], dict[str, Any]] | str = "landscape.results.records:of_variables"
    """The same for programs."""
    table: Callable[[xr.Dataset], pd.DataFrame] | str = "landscape.results.rows:of_variables"
    """The rows of its CSV."""
    flags: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """The CF attributes of each variable that holds codes."""
    numbers: tuple[str, ...] = ()
    """Variables that a figure can be coloured by."""
    can_thin: bool = False
    """Whether a figure may leave out cells that it has no pixels for."""
    can_rerun: bool = False
    """Whether its settings say enough to map the basins of its problem."""
    is_map: bool = False
    """Whether it holds labelled runs on the user's own axes."""

    def __post_init__(self) -> None:
        _KINDS[self.name] = self

    def part(self, name: Literal["figure", "summary", "record", "table"]) -> Any:
        given = getattr(self, name)
        return pkgutil.resolve_name(given) if isinstance(given, str) else given


def kind_of(result: xr.Dataset) -> Kind:
    if (name := result.attrs["kind"]) not in _KINDS:
        raise InputError(f"This result is of the kind {name!r}, which nothing that has been imported defines.")
    return _KINDS[name]


def with_flags(result: xr.Dataset) -> xr.Dataset:
    flagged = result.copy()
    for name, attributes in kind_of(result).flags.items():
        if name in flagged:
            flagged.variables[name].attrs.update(attributes)
    return flagged


def _sweep(
    name: str, noun: str, per_point: str, figure: str, report: str, rows: str = "of_runs", **traits: Any
) -> Kind:
    """A built-in kind. `report` names its function in both `reports` and `records`, which import this module."""
    return Kind(
        name,
        noun,
        per_point,
        figure=_FIGURE + figure,
        summary=f"landscape.results.reports:{report}",
        record=f"landscape.results.records:{report}",
        table=f"landscape.results.rows:{rows}",
        **traits,
    )


def _curve(name: str, noun: str, figure: str, summary: str) -> Kind:
    return Kind(
        name,
        noun,
        per_point=None,
        figure=_FIGURE + figure,
        summary=f"landscape.results.summary:{summary}",
        record="landscape.results.records:of_curve",
    )


def _with_own_module(name: str, noun: str, module: str, per_point: str | None = None, **traits: Any) -> Kind:
    """One module within `results` has its summary, its record and its rows."""
    traits |= {part: f"landscape.results.{module}:{part}_of_{name}" for part in ("summary", "record", "table")}
    return Kind(name, noun, per_point, _FIGURE + name.upper(), **traits)


_FIGURE = "landscape.plots.figure:"
_LABELLED: dict[str, Any] = {"flags": {"status": flag_attributes()}, "can_rerun": True}
_OF_TRAINING = ("final_loss", "start_loss", "steps_to_target", "final_sharpness")

GRID = _sweep("grid", "a grid", "loss", "GRID", "of_grid", numbers=("loss",), can_thin=True, can_rerun=True)
DESCENT = _sweep("descent", "ends of runs", "final_loss", "ENDS", "of_ends", can_thin=True, can_rerun=True)
BASINS = _sweep("basins", "a map of basins", "final_loss", "MAP", "of_map", can_thin=True, is_map=True, **_LABELLED)
COMPARISON = _sweep("comparison", "a comparison", "final_loss", "MAP", "of_map", is_map=True, **_LABELLED)
BOUNDARY = _sweep("boundary", "boundaries", "final_loss", "MAP", "of_boundaries", "of_boundaries", **_LABELLED)
PATH = _sweep("path", "paths", "final_loss", "PATHS", "of_paths", **_LABELLED)
TRAINING = _sweep(
    "training",
    "a result of training",
    "final_loss",
    "TRAINING",
    "of_training",
    flags={"outcome": OUTCOME_FLAGS},
    numbers=_OF_TRAINING,
    can_thin=True,
)
EDGES = _with_own_module("edges", "edges along an axis", "topology.edges", "final_loss", **_LABELLED)
SADDLES = _with_own_module("saddles", "saddles", "topology.saddles")
WAY = _with_own_module("way", "a way between minima", "topology.saddles")
CONTINUATION = _with_own_module(
    "continuation", "a continuation", "topology.branches", flags={"fold_kind": ENDING_FLAGS}
)
FIT = _with_own_module("fit", "a fit", "fits.best")
SERIES = _with_own_module("series", "the fits of many series", "fits.series", flags={"status": flag_attributes()})
UNCERTAINTY = _curve("uncertainty", "a fitted exponent", "UNCERTAINTY", "describe_exponent")
SPECTRUM = _curve("spectrum", "a result of spectrum", "SPECTRUM", "describe_spectrum")
SHARPNESS = _curve("sharpness", "a result of sharpness", "SHARPNESS", "describe_sharpness")
