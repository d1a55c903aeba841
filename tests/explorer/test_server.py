"""The server, as any program can reach it."""

import asyncio
import http.client
import json
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest
from browser import explorer

from landscape.cli.main import run
from landscape.explorer.access import forwarding_page, own_token
from landscape.explorer.server import MAX_BYTES, MAX_TABS, listen


@pytest.fixture(scope="module")
def server():
    with explorer("himmelblau", "--lr", "0.005", "--vary", "y=-5:5:40", "--vary", "x=-5:5:40") as server:
        yield server
        assert server.process.poll() is None


def fetch(server, path="/", method="GET", body=None, query=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(server.address).netloc)
    try:
        connection.request(
            method, f"{path}?{urlsplit(server.address).query if query is None else query}", body, headers
        )
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


async def heard(link, *kinds):
    """The messages up to one of these kinds."""
    messages = []
    while not messages or messages[-1]["type"] not in kinds:
        data = await link.receive_bytes(timeout=120)
        messages.append(json.loads(data[4 : 4 + int.from_bytes(data[:4], "little")]))
    return messages


def converse(server, talk):
    async def session():
        async with aiohttp.ClientSession() as client:

            async def connect(**options):
                return await client.ws_connect(server.address.replace("?", "socket?"), max_msg_size=0, **options)

            link = await connect()
            [introduction] = await heard(link, "introduction")
            return await talk(link, introduction["home"], connect)

    return asyncio.run(session())


def test_it_listens_on_loopback_alone(server):
    listening = [item for item in psutil.Process(server.process.pid).net_connections() if item.status == "LISTEN"]
    assert [item.laddr.ip for item in listening] == ["127.0.0.1"]


def test_other_hosts_and_origins_are_refused(server):
    port = urlsplit(server.address).port
    assert fetch(server)[0] == fetch(server, Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    for host in ("example.com", f"example.com:{port}", f"127.0.0.1.example.com:{port}", "127.0.0.1:1", ""):
        assert fetch(server, Host=host)[0] == 403
    for origin in ("http://example.com", "null", "http://127.0.0.1:1", f"https://127.0.0.1:{port}"):
        assert fetch(server, Origin=origin)[0] == 403

    async def talk(link, home, connect):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            await connect(origin="http://example.com")

    converse(server, talk)


def test_nothing_of_the_data_is_served_without_the_token(server):
    token = urlsplit(server.address).query
    for query in ("", "token=", token[:-1], token + "0", "token=%ff%00"):
        assert {fetch(server, path, query=query)[0] for path in ("/", "/index.html", "/socket")} == {403}
    assert token.encode() not in fetch(server, query="")[1]


def test_the_token_outlasts_the_server_and_only_its_owner_can_read_it(server):
    assert urlsplit(server.address).query == f"token={own_token()}"
    page = Path(urlsplit(forwarding_page(server.address, 1)).path)
    assert server.address in page.read_text()
    assert {path.stat().st_mode & 0o077 for path in (page.parent, *page.parent.iterdir())} == {0}


def test_only_the_pages_own_files_are_served(server):
    assert b"plotly.js" in fetch(server, "/plotly.min.js")[1][:200]
    for path in ("/../server.py", "/%2e%2e%2fserver.py", "/server.py", "/static/main.js", "/%00"):
        assert fetch(server, path)[0] == 404
    assert fetch(server, "/socket")[0] == 400
    assert fetch(server, method="POST", body=b"{}")[0] == 405
    assert fetch(server, method="POST", body=bytes(MAX_BYTES + 1))[0] == 413


def test_bad_requests_are_answered_and_the_next_good_one_too(server):
    async def talk(link, home, connect):
        def draw(**changes):
            return json.dumps({"type": "draw", "id": 1, "view": home | changes})

        for request, words in [
            ("{", "Invalid JSON"),
            ("[" * 5000, "Invalid JSON"),
            ("[]", "the request"),
            (json.dumps({"type": "close", "id": 1, "view": home}), "the request"),
            (draw(model="x + y"), "view.model"),
            (draw(up=home["up"] | {"count": 10**6}), "view.up.count"),
            (draw(up=home["up"] | {"low": float("nan")}), "view.up.low"),
            (draw(up=home["up"] | {"log": True}), "must lie above 0"),
            (draw(up=home["up"] | {"low": 1.0, "high": 1 + 1e-15}), "Precision has run out"),
            (draw(up=home["across"]), "Both axes are x"),
            (draw(up=home["up"] | {"name": "steps"}), "cannot be an axis"),
            (draw(optimizer="lm"), "no optimiser 'lm'"),
            (draw(values={"steps": 1e15}), "outside its limits"),
            (draw(values={"steps": 2.5}), "whole number"),
            (draw(values={"momentum": None}), "needs a value"),
            (draw(values={"optimizer": 1}), "no parameter or setting"),
            (json.dumps({"type": "export", "id": 1, "view": home, "format": "../x.png"}), "format"),
            (json.dumps({"type": "export", "id": 1, "view": home, "format": "png"}), "nothing to export"),
        ]:
            await link.send_str(request)
            assert words in (await heard(link, "refused", "failed", "finished", "file"))[-1]["message"]
        await link.send_str(draw())
        assert len((await heard(link, "picture"))[-1]["legend"]) == 4

        await link.send_str(" " * (MAX_BYTES + 1))
        async for _ in link:
            pass
        assert link.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG
        await heard(await connect(), "introduction")

    converse(server, talk)


def test_a_newer_request_stops_an_older_one_that_would_take_hours(server):
    async def talk(link, home, connect):
        huge = {side: home[side] | {"count": 1024} for side in ("up", "across")}
        endless = home | huge | {"everything": True, "values": {"steps": 1e6, "learning_rate": 1e-9}}
        await link.send_json({"type": "draw", "id": 0, "view": endless})
        await heard(link, "progress")
        other = await connect()
        await other.send_json({"type": "draw", "id": 0, "view": home})
        await heard(other, "finished")

        for number in range(1, 101):
            await link.send_json({"type": "draw", "id": number, "view": endless if number < 100 else home})
        *earlier, last = await heard(link, "finished", "failed")
        assert (last["type"], last["id"]) == ("finished", 100)
        assert (ids := [message["id"] for message in earlier]) == sorted(ids)

    converse(server, talk)


def test_tabs_are_limited_and_a_closed_one_makes_room(server):
    async def talk(link, home, connect):
        links = [await connect() for _ in range(MAX_TABS)]
        assert "tabs are open already" in (await links[-1].receive()).extra
        await links[0].close()
        await heard(await connect(), "introduction")

    converse(server, talk)


def test_a_port_in_use(server, capsys, monkeypatch):
    port = urlsplit(server.address).port
    assert run(["explore", "--no-browser", "--port", str(port)]) == 2
    assert f"port {port}: it is in use" in capsys.readouterr().err
    monkeypatch.setattr("landscape.explorer.server.USUAL_PORT", port)
    with listen(None) as other:
        assert other.getsockname()[1] != port
    assert fetch(server)[0] == 200


@pytest.mark.further
def test_ctrl_c_stops_it_in_the_middle_of_a_map(interruptible):
    with explorer("himmelblau", "--lr", "1e-9", "--steps", "1000000") as server:

        async def talk(link, home, connect):
            await link.send_json({"type": "draw", "id": 0, "view": home})
            await heard(link, "progress")
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(60) == 130

        converse(server, talk)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(server.address).port))
