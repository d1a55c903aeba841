"""The token that keeps the explorer to its owner, on a machine that others can log in to."""

import html
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from platformdirs import user_state_path

_BYTES = 24


def _folder() -> Path:
    folder = user_state_path("landscape", appauthor=False)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def _write_privately(path: Path, text: str) -> None:
    with NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:  # only its owner can read it
        draft.write(text)
    Path(draft.name).replace(path)


def own_token() -> str:
    """It is kept from one run to the next, so that bookmarks work. With nowhere to keep it, it lasts for this one."""
    token = secrets.token_hex(_BYTES)
    with suppress(OSError):
        path = _folder() / "explorer-token"
        with suppress(FileNotFoundError, ValueError):
            if len(kept := bytes.fromhex(path.read_text())) == _BYTES:
                return kept.hex()
        _write_privately(path, token)
    return token


def forwarding_page(address: str, port: int) -> str:
    """A private file that leads to the address. Anyone can read the arguments with which a browser is started."""
    path = _folder() / f"open-{port}.html"
    _write_privately(path, f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    return path.as_uri()
