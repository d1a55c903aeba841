"""Where a command's files go."""

import sys
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import xarray as xr

from landscape.cli.painter import SUFFIXES, Painter
from landscape.errors import InputError
from landscape.io.files import replacing
from landscape.plots.export import FIGURE_SUFFIXES, check_output, save


@dataclass(frozen=True)
class Destination:
    """The files that the user named or, if none, a figure and a NetCDF file under the next free default name."""

    named: list[Path]
    stem: str
    with_data: bool = True
    """False where the data is in a store already."""

    def check(self, source: str) -> None:
        for path in self.named or [Path(f"{self._free_stem()}.nc")]:
            check_output(path)
            if path.exists() and Path(source).exists() and path.samefile(source):
                raise InputError(f"Cannot write {path}: it is the input.")

    def write(self, result: xr.Dataset, painter: Painter | None = None, **view: Any) -> None:
        paths = self.named or self._claim()
        painter = None if "matplotlib" in sys.modules else painter  # the user's own file may have set its style
        painted = next((path for path in paths if path.suffix.lower() in SUFFIXES and self.with_data), None)
        try:
            if painter and painted:
                painter.begin(result, painted, {name: value for name, value in view.items() if name != "over"})
            # Data first: it took the time, and a figure can be drawn again from it.
            for path in sorted(paths, key=lambda path: path.suffix.lower() in FIGURE_SUFFIXES):
                if painter and path is painted and (picture := painter.picture()):
                    with replacing(path) as draft:
                        draft.write_bytes(picture)
                else:
                    save(result, path, **view)
                print(f"Wrote {path}", file=sys.stderr)
        finally:
            for path in [] if self.named else paths:
                if path.exists() and not path.stat().st_size:
                    path.unlink()

    def _free_stem(self) -> str:
        stems = (self.stem if number == 1 else f"{self.stem}-{number}" for number in count(1))
        taken = {path.name for path in Path().glob(f"{self.stem}*")}
        return next(stem for stem in stems if not {f"{stem}.nc", f"{stem}.png"} & taken)

    def _claim(self) -> list[Path]:
        """Create the first file, empty, so that another command that finishes now takes the next name."""
        while True:
            stem = self._free_stem()
            paths = [*[Path(f"{stem}.nc")] * self.with_data, Path(f"{stem}.png")]
            try:
                paths[0].touch(exist_ok=False)
            except FileExistsError:
                continue
            return paths
