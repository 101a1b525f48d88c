"""Power over Redfish. The password goes only to a BMC that has proved who it is."""

import base64
import hashlib
import ssl
from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from http import HTTPStatus
from http.client import HTTPException, HTTPSConnection
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, field

from controlplane.boot.bmc import Bmc
from controlplane.model.errors import MusterError

Value = TypeVar("Value")

SYSTEMS = "/redfish/v1/Systems"
PATIENCE = 30  # seconds of silence
LARGEST = 2**20
REDIRECTS = 3
MODES = {"uefi": "UEFI", "bios": "Legacy"}


class _Link(Struct):
    path: str = field(name="@odata.id")


class _Collection(Struct, rename="pascal"):
    members: list[_Link]


class _Reset(Struct):
    target: str


class _Actions(Struct):
    reset: _Reset = field(name="#ComputerSystem.Reset")


class _System(Struct, rename="pascal"):
    power_state: str
    actions: _Actions
    boot: dict[str, Any] = {}


class Redfish:
    def __init__(self, bmc: Bmc) -> None:
        self._bmc = bmc

    def is_on(self) -> bool:
        return self._get(self._system, _System)[0].power_state != "Off"  # also while it is changing

    def switch(self, on: bool) -> None:
        target = self._get(self._system, _System)[0].actions.reset.target
        self._request("POST", target, {"ResetType": "On" if on else "ForceOff"})

    def boot_from_network_once(self) -> None:
        system, etag = self._get(self._system, _System)
        boot = {"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe"}
        if self._bmc.firmware and "BootSourceOverrideMode" in system.boot:
            boot["BootSourceOverrideMode"] = MODES[self._bmc.firmware]
        self._request("PATCH", self._system, {"Boot": boot}, {"If-Match": etag} if etag else {})

    @cached_property
    def _system(self) -> str:
        members = self._get(SYSTEMS, _Collection)[0].members
        paths = {link.path.rstrip("/").rpartition("/")[2]: link.path for link in members}
        if path := paths.get(self._bmc.system or (next(iter(paths)) if len(paths) == 1 else "")):
            return path
        raise MusterError(f"has the systems [{', '.join(paths)}]; name this node's as `system` in muster_bmc")

    def _get(self, path: str, kind: type[Value]) -> tuple[Value, str | None]:
        body, etag = self._request("GET", path)
        try:
            return msgspec.json.decode(body, type=kind), etag
        except msgspec.DecodeError as error:
            raise MusterError(f"does not answer {path} as Redfish says ({error}); try ipmi") from None

    def _request(
        self, method: str, path: str, body: object = None, more: Mapping[str, str] = {}
    ) -> tuple[bytes, str | None]:
        account = base64.b64encode(f"{self._bmc.user}:{self._bmc.password}".encode()).decode()
        headers = {"Authorization": f"Basic {account}", "Accept": "application/json", **more}
        if body:
            headers["Content-Type"] = "application/json"
        for _ in range(REDIRECTS):
            try:
                with closing(self._connect()) as connection:
                    # Only the path of a link is followed, so the password never goes to another host.
                    data = msgspec.json.encode(body) if body else None
                    connection.request(method, urlsplit(path).path, data, headers)
                    response = connection.getresponse()
                    answer = response.read(LARGEST)
            except (OSError, HTTPException, ValueError) as error:
                raise MusterError(f"does not answer ({error}); check its address and port") from None
            if not 300 <= response.status < 400:
                break
            path = response.getheader("Location", path)
        if response.status == HTTPStatus.UNAUTHORIZED:
            raise MusterError("refuses the user or the password; correct muster_bmc")
        if response.status >= 300:
            raise MusterError(f"answers {method} {path} with {response.status}: {_explanation(answer)}")
        return answer, response.getheader("ETag")

    def _connect(self) -> HTTPSConnection:
        pinned = self._bmc.fingerprint
        try:
            connection = self._open(verify=not pinned)
        except ssl.SSLCertVerificationError as error:
            with closing(self._open(verify=False)) as connection:
                raise MusterError(
                    f"has a certificate that the head cannot verify ({error.verify_message}); if the BMC's "
                    "own pages show the same SHA-256, add this to muster_bmc: "
                    f'fingerprint: "{_digest(connection)}"'
                ) from None
        if pinned and (found := _digest(connection)) != pinned:
            connection.close()
            raise MusterError(
                f"has a certificate with the SHA-256 {found}, which is not muster_bmc's fingerprint; "
                "if it was renewed, put in the new one"
            )
        return connection

    def _open(self, verify: bool) -> HTTPSConnection:
        context = ssl.create_default_context() if verify else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = HTTPSConnection(
            self._bmc.address, self._bmc.port or 443, timeout=PATIENCE, context=context
        )
        connection.connect()
        return connection


def _digest(connection: HTTPSConnection) -> str:
    return hashlib.sha256(connection.sock.getpeercert(binary_form=True) or b"").hexdigest()


def _explanation(answer: bytes) -> str:
    try:
        error = msgspec.json.decode(answer)["error"]
        details = [
            str(info.get("Message") or info["MessageId"]) for info in error.get("@Message.ExtendedInfo", [])
        ]
        return (" ".join(details) or str(error["message"]))[:500]
    except (msgspec.DecodeError, AttributeError, LookupError, TypeError):
        return "it gives no reason"
