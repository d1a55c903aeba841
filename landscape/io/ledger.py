"""What a store knows of itself: how it was begun, and which of its blocks are whole.

Zarr reads a chunk that was never written as its fill value, so a block counts only if the journal lists its files.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from landscape.errors import InputError, brief
from landscape.results import schema
from landscape.results.boxes import Boxes

FOLDER = "_landscape"
MANIFEST, JOURNAL, SIGHTING = (f"{FOLDER}/{name}" for name in ("manifest.json", "journal", "sighting"))
ROOT = "zarr.json"
"""Written last, so that no other program can take an unfinished store for a result."""

Record = dict[str, Any]


def line_of(record: Record) -> bytes:
    """With a checksum, and a line break before it, so that a line that was cut short spoils no other."""
    text = json.dumps(record).encode()
    return b"\n%08x %s" % (zlib.crc32(text), text)


def _record_in(line: bytes) -> Record | None:
    checksum, _, text = line.rstrip(b"\n").partition(b" ")
    return json.loads(text) if checksum == b"%08x" % zlib.crc32(text) and text else None


@dataclass(frozen=True, eq=False)
class Ledger:
    """A store as it was when this was read."""

    path: Path
    manifest: Record
    attempt: int
    """How often the sweep has had to start again, which voids the blocks before."""
    sharpest: float
    """The curvature for which it last did."""
    offsets: np.ndarray
    """Where each block's latest record is in the journal, or −1."""
    seal: Record | None
    """The record of the files that finished the store, if nothing came after it."""

    @staticmethod
    def read(path: Path) -> Ledger:
        manifest = read_manifest(path)
        attempt, sharpest, offsets, seal, offset = 0, 0.0, np.full(len(boxes_in(manifest)), -1), None, 0
        if (path / JOURNAL).exists():
            with (path / JOURNAL).open("rb") as journal:
                for line in journal:
                    if (record := _record_in(line)) and record["attempt"] >= attempt:
                        if record["attempt"] > attempt:
                            attempt, sharpest, offsets[:] = record["attempt"], record["sharpest"], -1
                        if "block" in record:
                            offsets[record["block"]] = offset
                        seal = record if "sealed" in record else None
                    offset += len(line)
        return Ledger(path, manifest, attempt, sharpest, offsets, seal)

    @cached_property
    def boxes(self) -> Boxes:
        return boxes_in(self.manifest)

    def records(self, wanted: np.ndarray | None = None) -> Iterator[Record]:
        offsets = self.offsets[self.offsets >= 0 if wanted is None else wanted]
        if len(offsets):
            with (self.path / JOURNAL).open("rb") as journal:
                for offset in offsets:
                    journal.seek(offset)
                    yield _record_in(journal.readline()) or {}

    def whole_blocks(self, thorough: bool) -> np.ndarray:
        """Files are judged by their sizes or, if `thorough`, by their checksums."""
        whole = np.zeros(len(self.offsets), bool)
        for record in self.records():
            whole[record["block"]] = self._intact(record["files"], thorough)
        return whole

    def is_sealed(self, thorough: bool) -> bool:
        return self.seal is not None and (self.path / ROOT).exists() and self._intact(self.seal["files"], thorough)

    def _intact(self, files: Mapping[str, list[int]], thorough: bool) -> bool:
        try:
            return all(
                (self.path / name).stat().st_size == size
                and (not thorough or zlib.crc32((self.path / name).read_bytes()) == checksum)
                for name, (size, checksum) in files.items()
            )
        except FileNotFoundError:
            return False


def read_manifest(path: Path) -> Record:
    try:
        manifest = json.loads((path / MANIFEST).read_bytes())
        schema.check_version(manifest["format_version"], str(path))
    except FileNotFoundError:
        raise InputError(f"{path} holds nothing yet: its sweep was stopped as it began. Run it again.") from None
    except (OSError, json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: its {MANIFEST} cannot be read ({brief(error)}).") from error
    return manifest


def boxes_in(manifest: Record) -> Boxes:
    return Boxes(tuple(manifest["shape"]), tuple(manifest["chunks"]))
