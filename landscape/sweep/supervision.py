"""Stopping a sweep, and hearing how far it has got."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class BlockProgress:
    stop: threading.Event
    share_done: float = 0.0


@dataclass(frozen=True)
class Supervisor:
    stop: threading.Event
    report: Callable[[float], None] | None = None


current_block: ContextVar[BlockProgress | None] = ContextVar("block", default=None)
current_supervisor: ContextVar[Supervisor | None] = ContextVar("supervisor", default=None)


@contextmanager
def supervised(stop: threading.Event, report: Callable[[float], None] | None = None) -> Iterator[None]:
    """Let another thread watch and stop the jobs that this one runs.

    Args:
        stop: Once it is set, they raise `concurrent.futures.CancelledError`.
        report: Is told, about ten times a second, what share of the current sweep is done.

    Returns:
        A context manager.

    >>> import landscape as ls
    >>> shares = []
    >>> with supervised(threading.Event(), shares.append):
    ...     result = ls.grid(ls.sinusoid(), {"a": [0, 1]})
    >>> shares[-1]
    1.0
    """
    token = current_supervisor.set(Supervisor(stop, report))
    try:
        yield
    finally:
        current_supervisor.reset(token)


def checkpoint(share_done: float | None = None) -> None:
    """Jobs call this between compiled calls: to say how far their block has got, and to be stopped."""
    block = current_block.get()
    if any(source and source.stop.is_set() for source in (block, current_supervisor.get())):
        raise CancelledError
    if block and share_done is not None:
        block.share_done = max(block.share_done, share_done)


@dataclass
class StepCounter:
    """Reports a block's progress from the steps that its runs have taken."""

    total: int
    share: float = 1.0
    """Of the block's work, that those steps make up."""
    done: int = 0

    def spend(self, steps: int) -> None:
        self.done += steps
        checkpoint(self.share * min(self.done / max(self.total, 1), 1))
