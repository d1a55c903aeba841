"""Saving a result, in the format that the file's suffix names."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import psutil
import xarray as xr

from landscape.errors import InputError, listing
from landscape.io import files
from landscape.results import schema
from landscape.results.boxes import is_out_of_core

ANIMATION_SUFFIXES = (".gif", ".mp4")
FIGURE_SUFFIXES = (".png", ".svg", ".pdf", *ANIMATION_SUFFIXES)
_WRITERS: dict[str, Callable[[xr.Dataset, Path], None]] = {
    ".nc": files.write_netcdf,
    ".csv": files.write_csv,
    ".npz": files.write_npz,
}


def check_output(path: Path) -> None:
    if path.suffix.lower() not in (suffixes := [*_WRITERS, *FIGURE_SUFFIXES]):
        raise InputError(f"Cannot write {path}: its suffix must name a format, one of {listing(suffixes)}.")
    if path.suffix.lower() == ".mp4" and not shutil.which("ffmpeg"):
        raise InputError(
            f"Cannot write {path}: MP4 needs the program ffmpeg, which is not installed. Write a .gif instead."
        )
    files.check_writable(path)


def _check_fits(result: xr.Dataset, path: Path) -> None:
    if 3 * result.nbytes > (free := psutil.virtual_memory().available):
        raise InputError(
            f"Cannot write {path}: it is built in memory, which takes {3 * result.nbytes / 1e9:,.1f} GB with "
            f"{free / 1e9:.1f} GB free. Keep the store, or write a figure, a CSV file or a part."
        )


def save(
    result: xr.Dataset,
    path: str | os.PathLike[str],
    *,
    surface: bool = False,
    colour: str = "outcome",
    over: str | None = None,
) -> None:
    """Write a result to a file. One that is already there is replaced only once the new one is whole.

    Args:
        result: Of any job.
        path: Its suffix names data (`.nc`, `.npz`, `.csv`), a figure (`.png`, `.svg`, `.pdf`) or an animation (`.gif`,
            `.mp4`).
        surface, colour: As for `plot`.
        over: The axis along which a grid is animated. By default, its first.

    Returns:
        Nothing.

    >>> import landscape as ls
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> save(ls.grid(ls.sinusoid(), {"a": [0, 1]}), table := Path(folder.name, "grid.csv"))
    >>> table.read_text().split()[0]
    'a,loss'
    >>> folder.cleanup()
    """
    path = Path(path)
    schema.check(result)
    check_output(path)
    if is_out_of_core(result) and path.suffix.lower() in (".nc", ".npz", *ANIMATION_SUFFIXES):
        _check_fits(result, path)
    with files.replacing(path) as draft:
        # matplotlib is slow to import, and data does not need it.
        if (suffix := path.suffix.lower()) in _WRITERS:
            _WRITERS[suffix](result, draft)
        elif suffix in ANIMATION_SUFFIXES:
            from landscape.plots.animation import write_animation

            write_animation(result, draft, over)
        else:
            from landscape.plots.figure import write_figure

            write_figure(result, draft, suffix, surface, colour)
