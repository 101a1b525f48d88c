"""HTTP over the head's unix socket, and only as much of it as the head speaks.

Importing http.client takes longer than starting Python, since it brings TLS and a parser of mail.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from urllib.parse import quote, urlencode

from controlplane.model.errors import BadInput, Forbidden, MusterError, Unreachable
from controlplane.model.site import HEAD_SOCKET
from controlplane.system import sockets

SOCKET = Path(HEAD_SOCKET)
LOCAL_SOCKET = "head.sock"
_ERRORS = {kind.http_status: kind for kind in (BadInput, Forbidden, Unreachable)} | {
    404: BadInput,
    413: BadInput,
}


def local_folder() -> Path:
    named = os.environ.get("MUSTER_DIR")
    return Path(named).absolute() if named else Path.home() / ".local/state/muster"


def default_socket() -> Path:
    """The cluster that MUSTER_DIR names, or else this machine's, or else the user's own local one."""
    on_a_head = SOCKET.parent.exists() or Path("/etc/muster/head.json").exists()
    return SOCKET if on_a_head and not os.environ.get("MUSTER_DIR") else local_folder() / LOCAL_SOCKET


def request(
    socket: Path, method: str, path: str, query: Mapping[str, object], body: bytes | Iterable[bytes] = b""
) -> Iterator[bytes]:
    """The answer's body, in pieces as it comes. One that is cut short raises Unreachable."""
    given = {name: value for name, value in query.items() if value is not None}
    opening = f"{method} {quote(path)}?{urlencode(given, doseq=True)} HTTP/1.1\r\nHost: muster\r\n".encode()
    try:
        connection = sockets.connect(socket)
    except OSError as error:
        remedy = "systemctl status muster-head" if socket == SOCKET else "muster local start"
        raise Unreachable(
            f"the head is not reachable at {socket} ({error.strerror}); try `{remedy}`"
        ) from None
    with connection, connection.makefile("rb") as answer:
        try:
            # A head that refuses a long upload says why, and stops reading.
            with suppress(ConnectionError):
                for piece in _framed(opening, body):
                    connection.sendall(piece)
            if (status := int(_line(answer).split()[1])) >= 400:
                raise _ERRORS.get(status, MusterError)(b"".join(_body(answer)).decode())
            yield from _body(answer)
        except ConnectionError:
            raise Unreachable(
                "the head went away before it had answered; `muster queue --all` shows what it stored"
            ) from None


def _framed(opening: bytes, body: bytes | Iterable[bytes]) -> Iterator[bytes]:
    if isinstance(body, bytes):
        yield b"%bContent-Length: %d\r\n\r\n%b" % (opening, len(body), body)
        return
    yield opening + b"Transfer-Encoding: chunked\r\n\r\n"
    yield from (b"%x\r\n%b\r\n" % (len(piece), piece) for piece in body if piece)
    yield b"0\r\n\r\n"


def _body(answer: BufferedIOBase) -> Iterator[bytes]:
    """Reads the headers first. The head gives a length, or else sends chunks."""
    headers = dict(line.lower().split(b":", 1) for line in iter(lambda: _line(answer), b""))
    if length := headers.get(b"content-length"):
        yield _exactly(answer, int(length))
        return
    while size := int(_line(answer), 16):
        yield _exactly(answer, size)
        _line(answer)


def _line(answer: BufferedIOBase) -> bytes:
    if not (line := answer.readline()).endswith(b"\r\n"):
        raise ConnectionResetError
    return line[:-2]


def _exactly(answer: BufferedIOBase, size: int) -> bytes:
    if len(data := answer.read(size)) < size:
        raise ConnectionResetError
    return data
