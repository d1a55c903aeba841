"""From the options of `explore` to a running server."""

import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import typer

from landscape.cli.request import Request
from landscape.errors import InputError, listing
from landscape.explorer.access import forwarding_page, own_token
from landscape.explorer.command import Command
from landscape.explorer.reopening import reopened
from landscape.explorer.server import listen, serve
from landscape.explorer.subject import Live, Subject
from landscape.explorer.view import CELLS
from landscape.io.ledger import FOLDER

_RESULT_SUFFIXES = (".nc", ".npz")
_FOR_A_RESULT = {
    "source",
    "problem",
    "x",
    "y",
    "sigma",
    "model",
    "loss",
    "scale",
    "port",
    "no_browser",
    "threads",
    "colour",
}


def explore(request: Request) -> None:
    with listen(request.given["port"]) as listener:
        subject = _subject(request)
        port, token = listener.getsockname()[1], own_token()
        address = f"http://127.0.0.1:{port}/?token={token}"
        typer.echo(address)
        print("The explorer is at that address. Press Ctrl-C to stop it.", file=sys.stderr)
        if not request.given["no_browser"]:
            with suppress(OSError):  # the address can still be opened by hand
                page = forwarding_page(address, port)
                threading.Thread(target=webbrowser.open, args=[page], daemon=True).start()  # some browsers block
        serve(subject, listener, token)


def _subject(request: Request) -> Subject:
    given = request.given
    if Path(given["source"]).suffix.lower() in _RESULT_SUFFIXES or (Path(given["source"]) / FOLDER).is_dir():
        if others := [flag for name, flag in request.typed.items() if name not in _FOR_A_RESULT]:
            raise InputError(
                f"A saved result brings its own settings, so leave out {listing(others)}. "
                "They can be changed on the page."
            )
        origin = request.options("x", "y", "sigma", "model", "loss", "scale") | (
            {"source": given["problem"]} if given["problem"] else {}
        )
        return reopened(request.loaded(), Path(given["source"]), origin, given["colour"], given["threads"])
    if given["problem"]:
        raise InputError("--problem is for a saved result, as in: explore map.nc --problem mine.py:problem.")
    job = Command(given["source"], request.opened, request.problem, request.descent(), given["penalty"] or ())
    return Live.of(job, request.varied(CELLS), given["colour"], **request.options("seeds", "within", "threads"))
