"""The measures of a saved map, for people and for programs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

import landscape as ls
from landscape.cli.inputs import blaming, number, split
from landscape.errors import InputError, listing
from landscape.measures.basin_entropy import BOX, Entropies
from landscape.results import schema, summary
from landscape.results.columns import columns
from landscape.results.records import dumped, of_variables
from landscape.results.reports import MAX_MINIMA, percent
from landscape.results.shares import CONFIDENCE
from landscape.results.status import Status


def _selected(result: xr.Dataset, texts: list[str]) -> xr.Dataset:
    """One slice of the result. A number picks the nearest value of its axis."""
    for text in texts:
        with blaming("--select", text):
            name, value = split(text, {})
            if name not in (axes := [dim for dim in result.get("basin", xr.DataArray()).dims if dim != "start"]):
                raise InputError(f"The axes that are left to select from are: {listing(axes) or 'none'}.")
            values = result[name].values
            if name == "optimizer" and value not in values:
                raise InputError(f"The optimisers are {'; '.join(values)}.")
            place = (values == value).argmax() if name == "optimizer" else np.abs(values - number(value)).argmin()
            result = result.isel({name: place})
    return result


@dataclass(frozen=True)
class Measures:
    """A measure that the map does not allow is left out with its reason, unless an option asks for it."""

    result: xr.Dataset
    box: int
    minima: pd.DataFrame
    entropies: Entropies | InputError
    fit: xr.Dataset | InputError

    @staticmethod
    def of(whole: xr.Dataset, given: Mapping[str, Any]) -> Measures:
        result, box = _selected(whole, given["select"] or []), BOX if given["box"] is None else given["box"]
        with blaming("--distances", given["distances"]):
            distances = given["distances"] and tuple(map(number, given["distances"].split(":")))

        def tried(measure: Callable[..., Any], option: Any, asked_for: bool) -> Any:
            try:
                return measure(result, option)
            except InputError as error:
                if asked_for:
                    raise
                return error

        minima = ls.robustness(result)
        entropies = tried(ls.basin_entropy, box, given["box"] is not None)
        fit = tried(ls.uncertainty_exponent, distances or None, bool(distances or given["outputs"]))
        return Measures(result, box, minima, entropies, fit)

    def as_json(self) -> str:
        record: dict[str, Any] = {"box": self.box, "basin_entropy": None, "boundary_basin_entropy": None}
        if isinstance(self.entropies, Entropies):
            record |= {"basin_entropy": self.entropies.basin, "boundary_basin_entropy": self.entropies.boundary}
        record["uncertainty"] = of_variables(self.fit) if isinstance(self.fit, xr.Dataset) else None
        record["minima"] = self.minima.reset_index().to_dict("records")
        return dumped(record | {"settings": schema.settings(self.result)})

    def __str__(self) -> str:
        if isinstance(self.entropies, Entropies):
            entropy = (
                f"Basin entropy {self.entropies.basin:.4f}, and boundary basin entropy {self.entropies.boundary:.4f}\n"
                f"in boxes of {self.box} cells a side; a boundary entropy above ln 2 = 0.6931 is a sign of a fractal"
            )
        else:
            entropy = f"No basin entropy. {self.entropies}"
        fit = self.fit
        exponent = (
            "\n".join(summary.describe_uncertainty(fit)) if isinstance(fit, xr.Dataset) else f"No exponent. {fit}"
        )
        sections = ["\n".join(summary.describe(self.result)), entropy, exponent, self._unresolved(), self._table()]
        return "\n\n".join(filter(None, sections))

    def _unresolved(self) -> str:
        share = (self.result["status"] == Status.UNRESOLVED).mean().item()
        return f"{percent(share)} of the runs are unresolved, and count as one label of their own." if share else ""

    def _table(self) -> str:
        if self.minima.empty:
            return "No run reached a minimum."
        shown, losses = self.minima[:MAX_MINIMA], summary.without_noise(self.result)[0]
        cells = {
            "minimum": list(map(str, shown.index)),
            "loss": [f"{loss:.8g}" for loss in losses[shown.index]],
            "share": list(map(percent, shown["share"])),
        }
        if "share_low" in shown:
            spans = zip(shown["share_low"], shown["share_high"], strict=True)
            cells[f"{CONFIDENCE:.0%} interval"] = [f"{percent(low)} to {percent(high)}" for low, high in spans]
        notes = [f"… and {len(self.minima) - len(shown):,} more, which --json lists."] * (len(self.minima) > len(shown))
        if "margin" in shown:
            rows = [row for _, row in shown.iterrows()]
            cells["margin"] = ["–" if np.isnan(row["margin"]) else f"{row['margin']:.4g}" for row in rows]
            cells["smallest change that leaves"] = list(map(_change, rows))
            cells["from"] = ["the minimum" if row["on_map"] else _vector(row, "from_", ".7g") for row in rows]
            cells[""] = ["*" * row["map_ends_first"] for row in rows]
            notes += ["* The map's edge is nearer, and a smaller change beyond it may also leave."] * any(cells[""])
        return "\n".join([columns([list(cells), *map(list, zip(*cells.values(), strict=True))]), *notes])


def _change(row: pd.Series) -> str:
    return "none on this map" if np.isnan(row["margin"]) else _vector(row, "change_", "+.3g")


def _vector(row: pd.Series, prefix: str, form: str) -> str:
    return ", ".join(f"{key.removeprefix(prefix)} {row[key]:{form}}" for key in row.index if key.startswith(prefix))
