"""Opening a store, finished or not, without reading its runs."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.core import indexing

from landscape.errors import InputError
from landscape.io.ledger import FOLDER, ROOT, SIGHTING, Ledger
from landscape.io.numbering import Numbering
from landscape.results import schema
from landscape.results.boxes import Boxes
from landscape.results.kinds import with_flags
from landscape.results.minima import minima_table
from landscape.results.status import MISSING, flag_attributes

if TYPE_CHECKING:
    import zarr


def open_store(path: Path, thorough: bool) -> xr.Dataset:
    if not (path / FOLDER).is_dir():
        if not (path / ROOT).is_file():
            raise InputError(f"Cannot load {path}: it is a folder, but not a store.")
        return _finished(path)
    ledger = Ledger.read(path)
    whole = ledger.whole_blocks(thorough)
    if whole.all() and ledger.is_sealed(thorough):
        return _finished(path)
    if not whole.any():
        raise InputError(
            f"{path} is unfinished: all of its {np.prod(ledger.boxes.shape):,} points are missing. Run its sweep again."
        )
    return _unfinished(ledger, whole)


def _finished(path: Path) -> xr.Dataset:
    result = xr.open_dataset(path, engine="zarr", cache=False, mask_and_scale=False, decode_timedelta=False)
    for name in result.coords.keys() & {"parameter", "wave"}:
        result = result.assign_coords({name: result[name].values.tolist()})
    for variable in result.variables.values():
        if "flag_values" in variable.attrs:
            variable.attrs["flag_values"] = np.array(variable.attrs["flag_values"], np.int8)
    return result


def array_at(path: Path, mode: Any = "r") -> zarr.Array:
    import zarr  # slow to import, and most jobs have no store

    return zarr.open_array(path, mode=mode)


def frame_of(ledger: Ledger) -> xr.Dataset:
    """The coordinates and attributes with which the store was begun."""
    coords = {}
    for name in ledger.manifest["coords"]:
        array: Any = array_at(ledger.path / name)
        if array.nchunks_initialized < array.nchunks:
            raise InputError(f"{ledger.path} is damaged: values of {name} are gone. Run its sweep again to mend it.")
        coords[name] = array.metadata.dimension_names, array[...].tolist() if name == "parameter" else array[...]
    return xr.Dataset(coords=coords, attrs=ledger.manifest["attrs"])


def with_runs(frame: xr.Dataset, ledger: Ledger, whole: np.ndarray) -> xr.Dataset:
    """The frame with the variables that the blocks wrote, read from the `whole` ones alone."""
    boxes, variables = ledger.boxes, {}
    for name in next(ledger.records(whole))["variables"]:
        array = array_at(ledger.path / name)
        blank = np.array(array.fill_value, array.dtype)

        def read(number: int, array: zarr.Array = array) -> Any:
            return array[boxes.region(number)]

        variables[name] = _lazy(
            ledger, _Blocks(boxes, whole, array.shape, blank, read), schema.further_dimensions(name)
        )
    return frame.assign(variables)


def _unfinished(ledger: Ledger, whole: np.ndarray) -> xr.Dataset:
    boxes, result = ledger.boxes, with_flags(with_runs(frame_of(ledger), ledger, whole))
    done = sum(map(boxes.size_of, np.flatnonzero(whole).tolist()))
    if "status" in result:
        numbering, sighting = Numbering.of(ledger.records(whole)), array_at(ledger.path / SIGHTING)

        def basins(number: int) -> np.ndarray:
            [record] = ledger.records(np.array([number]))
            return numbering.basins(record, np.asarray(sighting[boxes.region(number)]))

        result["basin"] = _lazy(ledger, _Blocks(boxes, whole, boxes.shape, np.array(-1, np.int32), basins))
        result["status"].attrs = flag_attributes(with_missing=True)
        result = result.assign(
            minima_table(
                result["parameter"].values.tolist(),
                numbering.params,
                loss=numbering.loss,
                share=numbering.counts / done,
                sharpness=numbering.sharpness,
                degenerate=numbering.degenerate,
            )
        )
    if whole.all():  # it was stopped while its labels were being written
        return result
    blocks = _Blocks(boxes, whole, boxes.shape, np.array(True), lambda number: np.zeros(boxes.shape_of(number), bool))
    total = int(np.prod(boxes.shape))
    return schema.with_settings(
        result.assign(missing=_lazy(ledger, blocks)), {"missing": {"points": total - done, "of": total}}
    )


def blank_for(name: str, dtype: np.dtype) -> Any:
    """What stands where nothing has been computed."""
    return np.nan if dtype.kind == "f" else MISSING if name == "status" else -1


def _lazy(ledger: Ledger, blocks: _Blocks, further: tuple[str, ...] = ()) -> xr.Variable:
    dims = ledger.manifest["dims"]
    encoding = {"preferred_chunks": dict(zip(dims, ledger.boxes.sides, strict=True))}
    return xr.Variable((*dims, *further), indexing.LazilyIndexedArray(blocks), encoding=encoding)


@dataclass(frozen=True, eq=False)
class _Blocks(xr.backends.BackendArray):
    """An array that reads only the boxes that are asked for, and is blank in those that are not whole."""

    boxes: Boxes
    whole: np.ndarray
    full_shape: tuple[int, ...]
    blank: np.ndarray
    read: Callable[[int], Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.full_shape

    @property
    def dtype(self) -> np.dtype:
        return self.blank.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._picked)

    def _picked(self, key: tuple[Any, ...]) -> np.ndarray:
        picks = [
            np.arange(*part.indices(length)) if isinstance(part, slice) else np.atleast_1d(part)
            for part, length in zip(key, self.shape, strict=True)
        ]
        values = np.full(tuple(map(len, picks)), self.blank)
        places = [pick // side for pick, side in zip(picks, self.boxes.sides, strict=False)]
        for place in product(*map(np.unique, places)):
            if self.whole[number := int(np.ravel_multi_index(place, self.boxes.counts))]:
                into = [np.flatnonzero(each == at) for each, at in zip(places, place, strict=True)]
                local = [pick[at] % side for pick, at, side in zip(picks, into, self.boxes.sides, strict=False)]
                values[np.ix_(*into)] = self.read(number)[np.ix_(*local, *picks[len(into) :])]
        return values[tuple(slice(None) if isinstance(part, slice | np.ndarray) else 0 for part in key)]
