"""Results on disk. A file is written whole or not at all."""

import json
import os
import secrets
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from landscape.errors import InputError, brief
from landscape.results import schema
from landscape.results.boxes import is_out_of_core, pieces
from landscape.results.rows import as_table

_NPZ_INDEX = "__landscape__"


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(6)}{path.suffix}")


def check_writable(path: Path) -> None:
    """Find out now, rather than after the work, that `path` cannot be written."""
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()  # `exists` would hide a name that is too long
        if path.exists() and not path.is_file():
            raise InputError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'not a plain file'}.")
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        draft = _draft_beside(path.resolve())
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name to write to, which becomes `path` only once the writing has succeeded."""
    target = path.resolve()
    draft = _draft_beside(target)
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or brief(error)}.") from error
    finally:
        draft.unlink(missing_ok=True)


def spaced_coordinates(result: xr.Dataset) -> list[str]:
    """Files list their coordinates with spaces between, so these go as plain variables, and `load` puts them back."""
    return [str(name) for name in result.coords if name not in result.dims and len(str(name).split()) != 1]


def write_netcdf(result: xr.Dataset, path: Path) -> None:
    # Built in memory, so that a full disk is an OSError here rather than a failure inside HDF5's clean-up.
    path.write_bytes(result.reset_coords(spaced_coordinates(result)).drop_encoding().to_netcdf(engine="h5netcdf"))


def write_npz(result: xr.Dataset, path: Path) -> None:
    index = {
        "attrs": result.attrs,
        "coords": list(result.coords),
        "variables": {name: {"dims": item.dims, "attrs": item.attrs} for name, item in result.variables.items()},
    }
    arrays = {str(name): item.values for name, item in result.variables.items()}
    arrays[_NPZ_INDEX] = np.array(json.dumps(index, default=lambda value: value.tolist()))
    # np.savez takes names as keywords, and so cannot store an axis called `file`.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array, allow_pickle=False)


def _read_npz(path: Path) -> xr.Dataset:
    with path.open("rb") as file, np.load(file) as arrays:
        if _NPZ_INDEX not in arrays:
            return xr.Dataset()
        index = json.loads(arrays[_NPZ_INDEX].item())
        variables: dict[str, Any] = {}
        for name, item in index["variables"].items():
            attrs = {key: np.array(v, np.int8) if key == "flag_values" else v for key, v in item["attrs"].items()}
            variables[name] = (item["dims"], arrays[name], attrs)
    return xr.Dataset(variables, attrs=index["attrs"]).set_coords(index["coords"])


def load(path: str | os.PathLike[str], *, verify: bool = False) -> xr.Dataset:
    """Read a result.

    An unfinished one gives a warning that says how much is missing, and has a variable `missing` that says where.

    Args:
        path: A `.nc` or `.npz` file, or a store. A block whose files are cut short counts as missing.
        verify: Also counts a block as missing if it fails its checksum now.

    Returns:
        The Dataset: wholly in memory from a file, and read lazily from a store.

    >>> import landscape as ls
    >>> import tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> ls.save(ls.grid(ls.sinusoid(), {"a": [0, 1]}), Path(folder.name, "grid.nc"))
    >>> load(Path(folder.name, "grid.nc")).loss.values.round(4).tolist()
    [0.4775, 0.0]
    >>> folder.cleanup()
    """
    path = Path(path)
    kind = "store" if path.is_dir() else f"{path.suffix.lower()} file"
    if not path.exists():
        raise InputError(f"Cannot load {path}: there is no such file or store.")
    if kind not in ("store", ".nc file", ".npz file"):
        raise InputError(
            f"Cannot load {path}: only stores and .nc and .npz files hold a whole result. Read CSV with pandas."
        )
    try:
        if kind == "store":
            from landscape.io.stores import open_store  # Zarr is slow to import

            result = open_store(path, verify)
        else:
            result = _read_npz(path) if kind == ".npz file" else xr.load_dataset(path, engine="h5netcdf")
    except InputError:
        raise
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot load {path}: it is damaged, or not a {kind} ({brief(error)}).") from error
    schema.check(result, str(path))
    result = result.set_coords([name for name in schema.settings(result).get("axes", []) if name in result.data_vars])
    if missing := schema.what_is_missing(result):
        warnings.warn(f"{path} is {missing}.", stacklevel=2)
    return result


def write_csv(result: xr.Dataset, path: Path) -> None:
    for number, piece in enumerate(pieces(result, in_order=True) if is_out_of_core(result) else [result]):
        as_table(piece).to_csv(path, index=False, header=not number, mode="a" if number else "w")
