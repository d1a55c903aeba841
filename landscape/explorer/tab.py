"""One open page's work. A newer request stops the older one of its kind, and no page waits for another."""

import ctypes
import logging
import platform
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

import landscape as ls
from landscape.errors import InputError, brief
from landscape.explorer import messages
from landscape.explorer.subject import Sheet, Subject
from landscape.explorer.view import Draw, Export, Follow, View
from landscape.plots.measures import MEASURES

Reply = Callable[..., None]
_SECONDS_TO_DRAW = 0.05  # the browser shares the cores, and the next stage would take them all
_drawing = threading.Lock()  # matplotlib is not safe in two threads at once


def _give_back_memory() -> None:
    """glibc keeps what each of a sweep's threads has freed, which over many views comes to hundreds of megabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@dataclass(eq=False)
class _Lane:
    """A thread with room for one job in hand and one waiting."""

    pool: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "explorer"))
    stop: threading.Event = field(default_factory=threading.Event)
    latest: Future[None] = field(default_factory=Future)

    def cancel(self) -> None:
        self.stop.set()
        self.latest.cancel()

    def replace_with(self, job: Callable[[threading.Event], None]) -> None:
        self.cancel()
        self.stop = threading.Event()
        self.latest = self.pool.submit(job, self.stop)


class Tab:
    def __init__(self, subject: Subject, send: Callable[[bytes], None]) -> None:
        self._subject, self._send = subject, send
        self._lanes = {kind: _Lane() for kind in ("draw", "follow", "export")}
        self._current: tuple[str, Sheet, xr.Dataset | None] | None = None
        """The last view that was drawn, and its result if that is finished."""

    def ask(self, request: Draw | Follow | Export) -> None:
        self._lanes[request.type].replace_with(lambda stop: self._answer(request, stop))

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.cancel()
            lane.pool.shutdown(wait=False)

    def _answer(self, request: Draw | Follow | Export, stop: threading.Event) -> None:
        def reply(kind: str, record: dict[str, Any], arrays: Mapping[str, np.ndarray] | None = None) -> None:
            if stop.is_set():
                raise CancelledError
            self._send(messages.packed(record | {"type": kind, "to": request.type, "id": request.id}, arrays))

        with suppress(CancelledError, ConnectionError):
            try:
                with ls.supervised(stop, lambda share: reply("progress", {"share": share})):
                    getattr(self, f"_{request.type}")(request, reply)
            except CancelledError, ConnectionError:
                raise
            except InputError as error:
                reply("failed", {"message": str(error)})
            except Exception as error:  # a user's loss can raise anything, and the page must hear of it
                logging.getLogger(__name__).exception("A request failed.")
                reply("failed", {"message": brief(error)})

    def _held(self, view: View) -> tuple[Sheet | None, xr.Dataset | None]:
        current = self._current
        return current[1:] if current and current[0] == view.key() else (None, None)

    def _draw(self, request: Draw, reply: Reply) -> None:
        view = request.view
        sheet, result = self._subject.sheet(view), self._held(view)[1]
        if result is None:
            self._current = view.key(), sheet, None
            for number, result in enumerate(sheet.stages()):
                reply("picture", *messages.picture(sheet, view, result))
                if not number:
                    time.sleep(_SECONDS_TO_DRAW)
            self._current = view.key(), sheet, result
        else:  # only the shading has changed
            reply("picture", *messages.picture(sheet, view, result))
        assert result is not None
        _give_back_memory()
        reply("finished", {"measures": messages.measures(view, result)})

    def _follow(self, request: Follow, reply: Reply) -> None:
        view = request.view
        chart = (self._held(view)[0] or self._subject.sheet(view)).chart
        if chart is None:
            raise InputError("A run cannot be followed without its problem.")
        reply("run", *messages.run(chart.follow({view.up.name: request.up, view.across.name: request.across})))

    def _export(self, request: Export, reply: Reply) -> None:
        if (result := self._held(request.view)[1]) is None:
            raise InputError("This view has not been finished, so there is nothing to export yet.")
        with TemporaryDirectory() as folder, _drawing:
            path = Path(folder, f"basins.{request.format}")
            ls.save(result, path, colour=request.view.shade if request.view.shade in MEASURES else "outcome")
            content = np.fromfile(path, np.uint8)
        reply("file", {"name": path.name}, {"content": content})
