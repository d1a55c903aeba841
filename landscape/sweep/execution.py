"""How a sweep is run, and where its result goes."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

from landscape.errors import InputError, option, whole_number
from landscape.sweep.axes import check_memory

type Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Execution:
    """How a sweep is run. None of it changes the answer."""

    block_size: int | None = None
    threads: int | None = None
    progress: bool | None = None
    """By default, a terminal shows a bar, and anything else gets a line every ten seconds."""

    workers: int | None = None
    """The processes of a local Dask cluster."""
    scheduler: Any = None
    """The address of a Dask scheduler, or a Client."""
    store: Folder | None = None

    def __post_init__(self) -> None:
        for name in ("block_size", "threads", "workers"):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value))
        if self.workers and self.scheduler is not None:
            raise InputError(
                f"Give {option('workers')} to start a cluster, or {option('scheduler')} to use one, and not both."
            )
        if self.threads and self.scheduler is not None:
            raise InputError(
                f"A scheduler's workers have their own numbers of threads, so leave {option('threads')} out."
            )
        if self.is_distributed and not find_spec("distributed"):
            raise InputError(
                f'{option("workers")} and {option("scheduler")} need Dask. In the checkout, run: pip install ".[dask]"'
            )

    @property
    def is_distributed(self) -> bool:
        return bool(self.workers) or self.scheduler is not None

    @property
    def local(self) -> Execution:
        """A copy that runs in this process, without Dask or a store."""
        return replace(self, workers=None, scheduler=None, store=None)

    def check_fits(self, points: int, bytes_each: int) -> None:
        """A store needs memory for one point at least, and any other result for all of them."""
        check_memory(points if self.store is None else 1, bytes_each)
