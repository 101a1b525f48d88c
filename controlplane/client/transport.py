"""HTTP over the head's unix socket. The standard library's client, because it imports quickly."""

import http.client
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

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


@contextmanager
def request(
    socket: Path,
    method: str,
    path: str,
    query: Mapping[str, object],
    body: bytes | Iterable[bytes] | None = None,
) -> Iterator[http.client.HTTPResponse]:
    given = {name: value for name, value in query.items() if value is not None}
    with closing(http.client.HTTPConnection("muster")) as connection:
        try:
            connection.sock = sockets.connect(socket)
        except OSError as error:
            remedy = "systemctl status muster-head" if socket == SOCKET else "muster local start"
            raise Unreachable(
                f"the head is not reachable at {socket} ({error.strerror}); try `{remedy}`"
            ) from None
        try:
            # A head that refuses a long upload says why, and stops reading.
            with suppress(BrokenPipeError):
                connection.request(method, f"{path}?{urlencode(given, doseq=True)}", body)
            response = connection.getresponse()
            if response.status >= 400:
                raise _ERRORS.get(response.status, MusterError)(response.read().decode())
            yield response
        except (ConnectionError, http.client.HTTPException):
            raise Unreachable(
                "the head went away before it had answered; `muster queue --all` shows what it stored"
            ) from None
