"""Writing a sweep to a store, block by block, so that it can be stopped at any moment and taken up again."""

import json
import math
import os
import shutil
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import xarray as xr
import zarr
import zarr.buffer
from zarr.codecs import Crc32cCodec, ZstdCodec

from landscape.errors import InputError, brief
from landscape.io.files import replacing, spaced_coordinates
from landscape.io.ledger import FOLDER, JOURNAL, MANIFEST, ROOT, SIGHTING, Ledger, Record, line_of, read_manifest
from landscape.io.stores import array_at, blank_for
from landscape.results import schema
from landscape.results.boxes import Boxes

MAX_BLOCKS = 10_000_000
_BEST_COMPRESSION = 20  # no sweep is expected to shrink by more
_COORDINATE_CHUNK = 2**20

Fingerprint = Mapping[str, str]
"""Each setting on which the values depend, in words, by name."""


@contextmanager
def locked_store(
    given: str | os.PathLike[str],
    fingerprint: Fingerprint,
    frame: xr.Dataset,
    dims: tuple[str, ...],
    boxes: Boxes,
    bytes_each: int,
) -> Iterator[Store]:
    """The store at this path, locked. If there is none, it is begun with the coordinates and attributes of `frame`."""
    path = Path(given)
    try:
        if not _holds_this_sweep(path, fingerprint):
            _check_room(path, schema.settings(frame)["axes"], boxes, bytes_each)
        (path / FOLDER).mkdir(parents=True, exist_ok=True)
        # The system lets go of this lock when the process ends, however it ends.
        with filelock.FileLock(path / FOLDER / "lock", timeout=0):
            if not _holds_this_sweep(path, fingerprint):  # another sweep may have begun it meanwhile
                _begin(path, fingerprint, frame, dims, boxes)
            yield Store(Ledger.read(path))
    except filelock.Timeout:
        raise InputError(f"The store {path} is in use by another sweep. Wait for that one, or stop it.") from None
    except OSError as error:
        raise InputError(
            f"Cannot write the store {path}: {error.strerror or brief(error)}. Any finished blocks are kept, "
            "and the same command goes on from them."
        ) from error


def _holds_this_sweep(path: Path, fingerprint: Fingerprint) -> bool:
    """False if a sweep can begin here. Anything else that is there is refused."""
    if not (path / FOLDER).is_dir():
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is there already, and is not a store. Give a new or an empty folder.")
        return False
    if not (path / MANIFEST).exists() and not (path / JOURNAL).exists():
        return False
    theirs = read_manifest(path)["fingerprint"]
    for name in {**fingerprint, **theirs}:
        if (old := theirs.get(name, "not given")) != (new := fingerprint.get(name, "not given")):
            raise InputError(
                f"The store {path} was made with other settings: {name} is {old} there, and {new} here. "
                "Give another folder. The store is unchanged, and export still reads it."
            )
    return True


def _check_room(path: Path, axes: list[str], boxes: Boxes, bytes_each: int) -> None:
    if not axes:
        raise InputError("A store needs at least one axis.")
    for name in axes:
        if "/" in name or "\\" in name or name.startswith((".", "__")) or name in (FOLDER, ROOT, ""):
            raise InputError(f"An axis of a store cannot be called {name!r}, because it becomes a folder's name.")
    points, block_size = math.prod(boxes.shape), math.prod(boxes.sides)
    if points > MAX_BLOCKS * block_size:
        raise InputError(
            f"A store takes up to {MAX_BLOCKS:,} blocks of {block_size:,} points, and not {points:,} points."
        )
    free = shutil.disk_usage(next(folder for folder in (path, *path.resolve().parents) if folder.exists())).free
    if points * bytes_each > _BEST_COMPRESSION * free:
        raise InputError(
            f"{points:,} points take {points * bytes_each / 1e9:,.0f} GB before compression, "
            f"and the disk of {path} has {free / 1e9:,.1f} GB free."
        )


def _begin(path: Path, fingerprint: Fingerprint, frame: xr.Dataset, dims: tuple[str, ...], boxes: Boxes) -> None:
    for leftover in path.iterdir():  # of a beginning that was cut short
        if leftover.name != FOLDER and (leftover / ROOT).exists():
            shutil.rmtree(leftover)
    for name in map(str, frame.coords):
        if (path / name / ROOT).exists():
            raise InputError(f"This disk cannot tell the axis {name!r} from another that differs only in its case.")
        _write_whole(path, name, frame[name].variable)
    manifest = {
        "format_version": schema.FORMAT_VERSION,
        "fingerprint": dict(fingerprint),
        "dims": dims,
        "shape": boxes.shape,
        "chunks": boxes.sides,
        "coords": list(frame.coords),
        "attrs": frame.attrs,
    }
    _write_manifest(path, manifest)


def _write_manifest(path: Path, manifest: Record) -> None:
    with replacing(path / MANIFEST) as draft:
        draft.write_text(json.dumps(manifest, indent=1))


@dataclass(eq=False)
class Store:
    """Only the process that holds the lock writes, and a block is one chunk of each variable."""

    ledger: Ledger
    _arrays: dict[str, zarr.Array] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.ledger.path

    def missing_blocks(self) -> np.ndarray:
        """Damaged ones count too."""
        return np.flatnonzero(~self.ledger.whole_blocks(thorough=True))

    def fill(self, blocks: Iterable[tuple[int, tuple[dict[str, np.ndarray], Record]]]) -> None:
        """Write blocks as they come: each has its number, its rows, and notes for its record."""
        self.unseal()
        for number, (rows, notes) in blocks:
            files: Record = {}
            for name, column in rows.items():
                files |= self.write_block(name, number, column)
            variables = [name for name in rows if name != "sighting"]
            self._record({"block": number, "variables": variables, "files": files} | notes)
        self.ledger = Ledger.read(self.path)

    def start_again(self, sharpest: float, frame: xr.Dataset) -> None:
        self.unseal()
        _write_manifest(self.path, self.ledger.manifest | {"attrs": frame.attrs})
        self._record({"attempt": self.ledger.attempt + 1, "sharpest": sharpest})
        self.ledger = Ledger.read(self.path)

    def write_block(self, name: str, number: int, rows: np.ndarray) -> Record:
        """Returns the size and the checksum of the chunk, once it is on the disk."""
        boxes, place, further = self.ledger.boxes, SIGHTING if name == "sighting" else name, rows.shape[1:]
        if name not in self._arrays:
            dims = (*self.ledger.manifest["dims"], *schema.further_dimensions(name))
            self._arrays[name] = _array(
                self.path / place,
                dims,
                boxes.shape + further,
                boxes.sides + further,
                rows.dtype,
                blank_for(name, rows.dtype),
            )
        array = self._arrays[name]
        array[boxes.region(number)] = rows.reshape(boxes.shape_of(number) + further)
        return _durable(
            self.path, [f"{place}/{array.metadata.encode_chunk_key(boxes.place(number) + (0,) * len(further))}"]
        )

    def is_sealed(self, what: Any = None) -> bool:
        return (
            self.ledger.is_sealed(thorough=True) and self.ledger.seal is not None and self.ledger.seal["sealed"] == what
        )

    def unseal(self) -> None:
        (self.path / ROOT).unlink(missing_ok=True)

    def seal(self, result: xr.Dataset, what: Any = None, files: Record | None = None) -> None:
        """Write what the blocks did not, and make the store a Zarr group. `what` tells one such ending from another."""
        self.unseal()
        files, of_blocks = dict(files or {}), {*next(self.ledger.records())["variables"], "basin"}
        for folder in self.path.iterdir():  # an earlier ending may have had other variables
            if (
                folder.name not in (*of_blocks, *self.ledger.manifest["coords"])
                and folder.name in schema.RESERVED_NAMES
                and (folder / ROOT).exists()
            ):
                shutil.rmtree(folder)
        for name, variable in result.variables.items():
            if name not in of_blocks:
                files |= _write_whole(self.path, str(name), variable)
            elif variable.attrs:
                array_at(self.path / str(name), "r+").update_attributes(
                    {key: np.asarray(value).tolist() for key, value in variable.attrs.items()}
                )
        further = [str(name) for name in result.coords if name not in (*result.dims, *spaced_coordinates(result))]
        with warnings.catch_warnings():
            # Zarr warns of our own folder, and that consolidated metadata, which xarray asks for, is an extension.
            warnings.simplefilter("ignore", zarr.errors.ZarrUserWarning)
            zarr.create_group(
                self.path, attributes=result.attrs | ({"coordinates": " ".join(further)} if further else {})
            )
            zarr.consolidate_metadata(self.path)
        _durable(self.path, [ROOT])
        self._record({"sealed": what, "files": files})

    def _record(self, record: Record) -> None:
        with (self.path / JOURNAL).open("ab") as journal:
            journal.write(line_of({"attempt": self.ledger.attempt, "sharpest": self.ledger.sharpest} | record))
            journal.flush()
            os.fsync(journal.fileno())


def _array(
    path: Path, dims: Iterable[Any], shape: tuple[int, ...], chunks: tuple[int, ...], dtype: Any, blank: Any = None
) -> zarr.Array:
    """Its description is written afresh, which mends a damaged one and keeps any chunks."""
    described = zarr.create_array(
        {},
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        fill_value=blank,
        dimension_names=list(dims),
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
    )
    path.mkdir(exist_ok=True)
    with replacing(path / ROOT) as draft:
        draft.write_bytes(described.metadata.to_buffer_dict(zarr.buffer.default_buffer_prototype())[ROOT].to_bytes())
    with zarr.config.set({"array.write_empty_chunks": True}):
        return array_at(path, "r+")


def _write_whole(store: Path, name: str, variable: xr.Variable) -> Record:
    dtype, chunks = (
        str if variable.dtype.kind in "UO" else variable.dtype,
        [min(max(length, 1), _COORDINATE_CHUNK) for length in variable.shape],
    )
    array = _array(
        store / name,
        variable.dims,
        variable.shape,
        tuple(chunks),
        dtype,
        math.nan if variable.dtype.kind == "f" else None,
    )
    array[...] = variable.values
    return _durable(
        store,
        [
            f"{name}/{array.metadata.encode_chunk_key(place)}"
            for place in np.ndindex(array.cdata_shape)
            if variable.size
        ],
    )


def _durable(store: Path, names: Iterable[str]) -> Record:
    files = {}
    for name in names:
        with (store / name).open("rb+") as file:
            os.fsync(file.fileno())
            content = file.read()
        files[name] = [len(content), zlib.crc32(content)]
    return files
