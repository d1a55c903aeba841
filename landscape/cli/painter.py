"""A second process, which loads matplotlib while the command is still computing, and then draws its figure."""

import io
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_MAX_BYTES = 100_000_000  # a larger result would take longer to send than matplotlib takes to load
SUFFIXES = (".png", ".svg", ".pdf")


class Painter:
    """It only returns bytes, so it can be stopped at any time. It ends when this process does."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        self._requests, self._answers = self._process.stdin, self._process.stdout

    def begin(self, result: Any, path: Path, view: dict[str, Any]) -> None:
        with suppress(OSError), self._requests:
            if result.nbytes <= _MAX_BYTES:
                pickle.dump((result, path.suffix.lower(), view), self._requests)

    def picture(self) -> bytes | None:
        """None if it could not be drawn there. Drawing it here will then say why."""
        picture = self._answers.read()
        return picture if self._process.wait() == 0 else None

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.__exit__(None, None, None)


def _paint() -> None:
    import gc

    gc.disable()  # it draws one figure and ends
    from matplotlib.figure import Figure

    from landscape.plots.figure import write_figure

    rehearsal = Figure(layout="constrained")
    rehearsal.add_subplot(xscale="log")  # which loads the fonts and the parser of exponents
    rehearsal.savefig(io.BytesIO(), dpi=20)
    (result, suffix, view), picture = pickle.load(sys.stdin.buffer), io.BytesIO()
    write_figure(result, picture, suffix, **view)
    sys.stdout.buffer.write(picture.getvalue())
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _paint()
