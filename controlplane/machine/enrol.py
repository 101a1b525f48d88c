"""A node's side of the boot service. It runs at every boot, so it imports little."""

import errno
import hashlib
import http.client
import random
import socket
import ssl
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlencode

import msgspec

from controlplane.machine import identity
from controlplane.model.enrolment import NODE, Answer
from controlplane.model.errors import Forbidden, MusterError, Unreachable
from controlplane.model.identity import AUTHORITY, CERTIFICATE, HEAD_NAME, KEY
from controlplane.model.imaging import Arming
from controlplane.model.machines import BOOT_PORT, ENROL_PORT, Description

Result = TypeVar("Result")

# Only root can bind these. A BMC that shares the network port swallows what comes for 623 and 664.
PRIVILEGED_PORTS = range(665, 1024)
TIMEOUT, PAUSE = 5.0, 2.0
FAR_OFF = 60.0
NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which Python has no name for


def orders(head_address: str, ca_digest: str) -> tuple[Description, Arming]:
    """What the installer is to do. Refused unless this node is armed."""
    answer = _persist(partial(_ask, head_address, _as_stranger(head_address, ca_digest), "/orders"))
    assert answer.arming
    return answer.description, answer.arming


def enrol(state: Path, head_address: str, ca_digest: str) -> Description:
    """Make the keys that are missing and have them certified. A clock that is far off is set."""
    tls, keys = _as_stranger(head_address, ca_digest), identity.with_keys(state, imaged=True)
    answer = _persist(partial(_ask, head_address, tls, "/enrol", keys))
    _take_time(answer)
    identity.install(state, answer.identity)
    return answer.description


def installed(state: Path, head_address: str) -> None:
    _persist(partial(_ask, head_address, _as_member(state), "/installed"))


def renew(state: Path, head_address: str, set_clock: bool = False) -> Description:
    """Take the certificates that are due for renewal. Returns what the head says this machine is to be."""
    answer = _ask(head_address, _as_member(state), "/renew", identity.read(state))
    if set_clock:
        _take_time(answer)
    identity.install(state, answer.identity)
    return answer.description


def refresh(state: Path, head_address: str) -> Description | None:
    """As `renew`, for a machine that must boot with the head or without it, and with any clock."""
    try:
        return renew(state, head_address, set_clock=True)
    except MusterError as error:
        print(f"muster: {error}", file=sys.stderr)
        return None


def report(head_address: str, phase: str, detail: str = "") -> None:
    """For the head's record. The work goes on if the head does not hear it."""
    with suppress(MusterError):
        body = detail.encode(errors="replace")[-2000:]
        _request(head_address, None, "POST", f"/phase?{urlencode({'name': phase})}", body)


def _take_time(answer: Answer) -> None:
    if abs(answer.now - time.time()) > FAR_OFF:
        time.clock_settime(time.CLOCK_REALTIME, answer.now)


def _as_stranger(head_address: str, ca_digest: str) -> ssl.SSLContext:
    authority = _persist(partial(_request, head_address, None, "GET", "/authority"))
    if hashlib.sha256(authority).hexdigest() != ca_digest:
        raise Forbidden(f"{head_address} has another CA than this node was booted for; boot it again")
    return _trusting(authority.decode())


def _as_member(state: Path) -> ssl.SSLContext:
    try:
        tls = _trusting((state / NODE / AUTHORITY).read_text())
        tls.load_cert_chain(state / NODE / CERTIFICATE, state / NODE / KEY)
    except OSError as error:
        raise MusterError(f"{state / NODE} holds no usable identity ({error}); site.yml makes one") from None
    return tls


def _trusting(authority: str) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.load_verify_locations(cadata=authority)
    tls.verify_flags |= NO_CHECK_TIME  # this machine's clock may say anything
    return tls


def _persist(attempt: Callable[[], Result]) -> Result:
    """Wait for the head for as long as it takes: without it there is nothing else to do."""
    said = ""
    while True:
        try:
            return attempt()
        except Unreachable as error:
            if said != (said := str(error)):
                print(f"muster: {said}; waiting", file=sys.stderr)
        time.sleep(PAUSE)


def _ask(head_address: str, tls: ssl.SSLContext, path: str, body: object = None) -> Answer:
    return msgspec.json.decode(
        _request(head_address, tls, "POST", path, msgspec.json.encode(body)), type=Answer
    )


def _request(
    head_address: str, tls: ssl.SSLContext | None, method: str, path: str, body: bytes = b""
) -> bytes:
    try:
        with closing(http.client.HTTPConnection(head_address)) as connection:
            connection.sock = _connect_as_root(head_address, ENROL_PORT if tls else BOOT_PORT)
            if tls:
                connection.sock = tls.wrap_socket(connection.sock, server_hostname=HEAD_NAME)
            connection.request(method, path, body)
            response = connection.getresponse()
            content = response.read()
    except PermissionError:
        raise Forbidden("only root can speak for a machine; run this with sudo") from None
    except (OSError, http.client.HTTPException) as error:
        raise Unreachable(f"the boot service at {head_address} does not answer ({error})") from None
    if response.status >= 400:
        kind = Unreachable if response.status >= 500 else Forbidden
        raise kind(f"the head refuses: {content.decode(errors='replace')}")
    return content


def _connect_as_root(host: str, port: int) -> socket.socket:
    for own in random.sample(PRIVILEGED_PORTS, len(PRIVILEGED_PORTS)):
        try:
            return socket.create_connection((host, port), TIMEOUT, ("", own))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
                raise
    raise OSError("every privileged port is in use")
