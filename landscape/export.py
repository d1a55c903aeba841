"""Saving a result, in the format that the file's suffix names."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import xarray as xr

from landscape.errors import InputError, listing
from landscape.results import files, rows, schema

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_WRITERS: dict[str, Callable[[xr.Dataset, Path], None]] = {
    ".nc": files.write_netcdf,
    ".csv": rows.write_csv,
    ".npz": files.write_npz,
}


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (suffixes := [*_WRITERS, *FIGURE_SUFFIXES]):
        raise InputError(f"Cannot write {path}: its suffix must name a format, one of {listing(suffixes)}.")
    files.check_writable(path)


def save(result: xr.Dataset, path: str | os.PathLike[str], *, surface: bool = False) -> None:
    """Write data (`.nc`, `.npz`, `.csv`) or a figure (`.png`, `.svg`, `.pdf`). `surface` is as for `plot`.

    A file that is already there is replaced only once the new one is whole.
    """
    path = Path(path)
    schema.check(result)
    check_output(path)
    write = _WRITERS.get(path.suffix.lower(), partial(_write_figure, surface=surface))
    with files.replacing(path) as draft:
        write(result, draft)


def _write_figure(result: xr.Dataset, path: Path, surface: bool) -> None:
    from landscape.plots.figure import write_figure  # matplotlib is slow to import, and data does not need it

    write_figure(result, path, surface)
