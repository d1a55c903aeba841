"""Showing how far a sweep has got: as a bar on a terminal, and elsewhere as a line now and then."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 10.0
_PAUSE = 2.0  # seconds. Sweeps that follow each other sooner are parts of one job, such as a search
_times = {"active": -_PAUSE, "said": 0.0}


@contextmanager
def progress(title: str, wanted: bool | None) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with the share that is done."""
    if wanted is False:
        yield lambda _: None
    elif wanted or sys.stderr.isatty():
        from rich.console import Console  # slow to import
        from rich.progress import Progress, TimeElapsedColumn

        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=1)
            yield lambda share: bar.update(task, completed=share)
    else:
        yield lambda share: _say(title, share)


def _say(title: str, share: float) -> None:
    now = time.monotonic()
    if now - _times["active"] > _PAUSE:
        _times["said"] = now
    elif now - _times["said"] >= SECONDS_BETWEEN_LINES:
        _times["said"] = now
        print(f"{title}: {share:.0%}", file=sys.stderr, flush=True)
    _times["active"] = now
