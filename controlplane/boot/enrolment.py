"""The TLS port: who gets a node's identity, and when."""

import asyncio
import time

import msgspec
from aiohttp import web

from controlplane.boot.choices import finish_install
from controlplane.boot.issuing import certify
from controlplane.boot.office import Office
from controlplane.client import Client
from controlplane.model.enrolment import Answer, Identity
from controlplane.model.errors import Forbidden, Unreachable
from controlplane.model.imaging import Arming, Imaging
from controlplane.model.nodes import Liveness
from controlplane.system import ca
from controlplane.system.http import certified_peer

# An installer that has its orders will write the disk, and must be able to finish.
TIME_TO_FINISH = 1800.0


class EnrolmentPort:
    def __init__(self, office: Office) -> None:
        self._office, self._ledger = office, office.ledger

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/orders", self._orders),
            web.post("/enrol", self._enrol),
            web.post("/installed", self._installed),
            web.post("/renew", self._renew),
        ]

    async def _orders(self, request: web.Request) -> web.Response:
        name = self._office.root_of(request).machine.name
        with self._ledger.changing(name) as node:
            armed = _arming(node)
            armed.until = max(armed.until, time.time() + TIME_TO_FINISH)
        return self._answer(name, Identity(), armed)

    async def _enrol(self, request: web.Request) -> web.Response:
        name = self._office.root_of(request).machine.name
        keys = msgspec.json.decode(await request.read(), type=Identity)
        _admit(self._ledger.node(name), keys)
        if await asyncio.to_thread(self._is_connected, name):
            # After a power cut that is the node's own dead connection, which the head will soon give up.
            raise Unreachable(f"a machine is still connected as {name}")
        with self._ledger.transaction():
            with self._ledger.changing(name) as node:
                _admit(node, keys)
                issued = self._certify(name, keys)
            self._office.note(name, "enrolled")
            if node.armed and node.machine.boot == "diskless":
                self._finish(name)
        return self._answer(name, issued)

    async def _installed(self, request: web.Request) -> web.Response:
        name, _ = self._member(request)
        with self._ledger.transaction():
            if armed := self._ledger.node(name).armed:  # else it asks again, having missed the answer
                if not armed.enrolled:
                    raise Forbidden(f"{name} has not enrolled in this install")
                self._finish(name)
        return self._answer(name, Identity())

    async def _renew(self, request: web.Request) -> web.Response:
        name, certificate = self._member(request)
        held = msgspec.json.decode(await request.read(), type=Identity)
        return self._answer(
            name, self._certify(name, msgspec.structs.replace(held, key=ca.key_of(certificate)))
        )

    def _member(self, request: web.Request) -> tuple[str, str]:
        name, certificate = certified_peer(request)
        ca.check_member(
            self._office.authority, name, certificate, self._ledger.get(Imaging, name) is not None
        )
        return name, certificate

    def _is_connected(self, name: str) -> bool:
        nodes = Client(self._office.settings.head_socket).nodes()
        return any(node.name == name and node.state in (Liveness.UP, Liveness.LEAVING) for node in nodes)

    def _certify(self, name: str, held: Identity) -> Identity:
        description = self._ledger.description(name)
        if description.machine.boot == "adopted":
            held = msgspec.structs.replace(held, ssh_key="")
        return certify(self._office.authority, name, description.address, held)

    def _finish(self, name: str) -> None:
        with self._ledger.changing(name) as node:
            finish_install(node)
        self._office.note(name, "installed", str(node.current)[:12])

    def _answer(self, name: str, identity: Identity, arming: Arming | None = None) -> web.Response:
        description = self._ledger.description(name)
        answer = Answer(now=time.time(), description=description, arming=arming, identity=identity)
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")


def _arming(node: Imaging) -> Arming:
    if not node.armed or time.time() > node.armed.until:
        raise Forbidden(f"{node.machine.name} is not armed; run `muster install {node.machine.name}`")
    return node.armed


def _admit(node: Imaging, keys: Identity) -> None:
    """Uses up an attempt's one enrolment. The same keys may come again, since an answer can be lost."""
    if node.machine.boot == "diskless" and (node.current or node.trial) and not node.armed:
        return
    armed = _arming(node)
    if armed.enrolled not in ("", keys.key + keys.ssh_key):
        raise Forbidden(
            f"{node.machine.name} has enrolled already in this attempt; boot it from the network again"
        )
    armed.enrolled = keys.key + keys.ssh_key
