"""What the experiments share: their two options, and where their figures and numbers go."""

import argparse
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import landscape as ls

FOLDER = Path(__file__).parents[1] / "build" / "experiments"
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#AA4499", "#E69F00", "#332288")


@dataclass(frozen=True)
class Output:
    name: str
    folder: Path
    small: bool

    @staticmethod
    def from_command_line(description: str | None) -> Output:
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--small", action="store_true", help="use few starts, which is enough to see the finding")
        parser.add_argument("--out", type=Path, default=FOLDER, help="the folder for figures and numbers")
        given = parser.parse_args()
        given.out.mkdir(parents=True, exist_ok=True)
        return Output(Path(sys.argv[0]).stem, given.out, given.small)

    def size(self, full: Any, small: Any) -> Any:
        return small if self.small else full

    def save(self, picture: xr.Dataset | Figure, name: str, **view: Any) -> None:
        if isinstance(picture, Figure):
            picture.savefig(self.folder / name, dpi=130)
        else:
            ls.save(picture, self.folder / name, **view)

    def report(self, **numbers: Any) -> None:
        text = json.dumps(numbers, default=lambda value: np.asarray(value).tolist())
        text = json.dumps(json.loads(text, parse_constant=lambda _: None), indent=1)  # JSON has no NaN
        (self.folder / f"{self.name}.json").write_text(text + "\n")
        print(f"{self.name}: figures and numbers are in {self.folder}")


def panels(title: str, small_print: str, rows: int = 1, columns: int = 1, height: float = 3.4) -> tuple[Figure, Any]:
    """A figure that can be read alone: its finding as a title, and its settings beneath."""
    inches = rows * height + 0.7
    figure = Figure((11, inches))
    figure.set_layout_engine("constrained", rect=(0.005, 0.005, 0.99, 1 - 0.7 / inches))
    figure.text(0.015, 1 - 0.1 / inches, title, va="top", fontsize=12.5, weight="bold")
    figure.text(0.015, 1 - 0.38 / inches, small_print, va="top", fontsize=8, color="#555555")
    axes = figure.subplots(rows, columns)
    for ax in figure.axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.grid(alpha=0.25)
    return figure, axes


def reached(result: xr.Dataset, name: str) -> xr.DataArray:
    """For each run, one parameter of the minimum that it reached, or NaN."""
    return result.basin.copy(data=np.append(result.minimum_params.sel(parameter=name), np.nan)[result.basin])
