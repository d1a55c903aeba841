"""The page's own files and one WebSocket, for their owner's browser on this machine alone."""

import asyncio
import errno
import gc
import os
import secrets
import socket
from importlib.resources import files
from pathlib import Path

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.typedefs import Handler

from landscape.errors import InputError, whole_number
from landscape.explorer.messages import SHADES, packed
from landscape.explorer.subject import Subject
from landscape.explorer.tab import Tab
from landscape.explorer.view import read_request
from landscape.results.status import Status

USUAL_PORT = 8765
MAX_BYTES = 32_768
MAX_TABS = 8
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def listen(port: int | None) -> socket.socket:
    """A port that the user did not choose gives way to any free one."""
    wanted = USUAL_PORT if port is None else whole_number("--port", port, 0, 65_535)
    try:
        return socket.create_server(("127.0.0.1", wanted))
    except OSError as error:
        if port is None:
            return listen(0)
        cause = "it is in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        raise InputError(f"Cannot listen on port {port}: {cause}. Give another --port, or 0 for any.") from None


def serve(subject: Subject, listener: socket.socket, token: str) -> None:
    """Until Ctrl-C."""

    async def run() -> None:
        app = application(subject, listener.getsockname()[1], token)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            await asyncio.Event().wait()
        finally:
            await runner.cleanup()

    gc.freeze()  # a full collection would otherwise visit all of JAX, and now and then hold a picture up
    asyncio.run(run())


def application(subject: Subject, port: int, token: str) -> web.Application:
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}
    served = {path.name: path for path in _STATIC.iterdir()}
    served |= {"": served["index.html"], "plotly.min.js": Path(str(files("plotly") / "package_data" / "plotly.min.js"))}
    tabs: set[Tab] = set()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any site can make a browser call this port, or point a name of its own at it.
        host = request.headers.get("Host", "").lower()
        if host not in hosts or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            raise web.HTTPForbidden(text=f"This server answers only its own page, at http://127.0.0.1:{port}/\n")
        # The scripts and styles are the same for everyone, and say nothing of the data.
        is_public = request.path.endswith((".js", ".css", ".svg"))
        if not is_public and not secrets.compare_digest(
            request.query.get("token", "").encode(errors="replace"), token.encode()
        ):
            raise web.HTTPForbidden(text="Open the whole address that landscape explore printed, with its token.\n")
        if request.content_length and request.content_length > MAX_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BYTES, request.content_length)
        return await handler(request)

    async def file(request: web.Request) -> web.FileResponse:
        if (path := served.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        return web.FileResponse(path, headers=_HEADERS | {"Content-Type": f"{_TYPES[path.suffix]}; charset=utf-8"})

    async def converse(request: web.Request) -> web.WebSocketResponse:
        link, loop = web.WebSocketResponse(max_msg_size=MAX_BYTES, compress=False), asyncio.get_running_loop()
        await link.prepare(request)
        if len(tabs) >= MAX_TABS:
            await link.close(
                code=WSCloseCode.TRY_AGAIN_LATER,
                message=f"{MAX_TABS} tabs are open already. Close one, and reload.".encode(),
            )
            return link
        tab = Tab(subject, lambda data: asyncio.run_coroutine_threadsafe(link.send_bytes(data), loop).result())
        tabs.add(tab)
        try:
            words = {
                "statuses": {int(status): [status.label, status.meaning] for status in Status},
                "shade_names": SHADES,
            }
            await link.send_bytes(packed(subject.introduction() | words | {"type": "introduction"}))
            async for message in link:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    try:
                        tab.ask(read_request(message.data))
                    except InputError as error:
                        await link.send_bytes(packed({"type": "refused", "message": str(error)}))
        finally:
            tab.close()
            tabs.discard(tab)
        return link

    app = web.Application(middlewares=[guard], client_max_size=MAX_BYTES)
    app.add_routes([web.get("/socket", converse), web.get("/{name:[^/]*}", file)])
    return app
