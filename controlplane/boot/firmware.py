"""The plain HTTP port: boot scripts, images and word of each phase. Nothing here is secret."""

import asyncio
import copy
import hashlib
import re
import time
from ipaddress import ip_address, ip_network

from aiohttp import web

from controlplane.boot import ipxe
from controlplane.boot.choices import choose
from controlplane.boot.office import Office, is_served
from controlplane.model.errors import BadInput, Forbidden
from controlplane.model.identity import AUTHORITY
from controlplane.model.images import ROOT
from controlplane.model.imaging import Imaging
from controlplane.model.machines import Cluster, Description

SSH_PORT, PROBE_TIME = 22, 1.0
LONGEST_DETAIL = 2000


class FirmwarePort:
    def __init__(self, office: Office) -> None:
        self._office, self._ledger = office, office.ledger
        self._images = office.settings.state / "images"
        self._authority = (office.authority / AUTHORITY).read_bytes()
        self._names: dict[str | None, str] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/boot/{mac}", self._script, allow_head=False),
            web.get(r"/images/{image:[0-9a-f]{64}}/{file:[a-z][a-z.]{0,40}}", self._file),
            web.get("/authority", self._show_authority),
            web.post("/phase", self._phase),
        ]

    async def _script(self, request: web.Request) -> web.Response:
        node = self._node_with(request.match_info["mac"].lower().replace("-", ":"))
        if not node or not is_served(node.machine, self._ledger.get(Cluster)):
            return web.Response(text=ipxe.local_boot())
        name = node.machine.name
        description = self._ledger.description(name)
        choice = choose(copy.deepcopy(node), time.time())
        if choice.phase:
            if not self._may_be(description, request.remote or ""):
                raise Forbidden(f"only {name} itself may ask what it is to boot")
            # Firmware has no privileged port to show. But a machine with users on it has sshd too.
            if await _answers_ssh(description.address):
                raise Forbidden(f"{name} is running, and only its firmware may ask what it is to boot")
            with self._ledger.transaction():
                with self._ledger.changing(name) as node:
                    choice = choose(node, time.time())
                if choice.phase:
                    self._office.note(name, choice.phase, choice.detail)
        return web.Response(text=self._script_for(description, choice.image))

    def _node_with(self, mac: str) -> Imaging | None:
        """Reading every node is slow, and a whole rack may boot at once."""
        node = self._ledger.get(Imaging, self._names.get(mac, ""))
        if not node or node.machine.mac != mac:
            self._names = {node.machine.mac: name for name, node in self._ledger.nodes().items()}
            node = self._ledger.get(Imaging, self._names.get(mac, ""))
        return node

    def _may_be(self, description: Description, source: str) -> bool:
        cluster = description.cluster
        return source == description.address or (
            self._office.settings.proxy_dhcp
            and source not in cluster.addresses.values()
            and ip_address(source) in ip_network(str(cluster.network))
        )

    def _script_for(self, description: Description, image: str | None) -> str:
        if image and (root := self._images / image / ROOT).exists():
            digest = hashlib.sha256(self._authority).hexdigest()
            return ipxe.network_boot(description, image, root.stat().st_size, digest)
        if description.machine.boot == "diskless":
            why = "the head lacks its image" if image else "it is not installed"
            return ipxe.ask_again(description.head_address, f"this node waits, since {why}. Run site.yml.")
        return ipxe.local_boot()

    async def _file(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(self._images / request.match_info["image"] / request.match_info["file"])

    async def _show_authority(self, request: web.Request) -> web.Response:
        return web.Response(body=self._authority)

    async def _phase(self, request: web.Request) -> web.Response:
        node, phase = self._office.root_of(request), request.query.get("name", "")
        if not re.fullmatch(r"[\w -]{1,40}", phase):
            raise BadInput("a phase needs a name, of at most 40 letters, digits, spaces and dashes")
        words = (await request.read()).decode(errors="replace")[-LONGEST_DETAIL:].split()
        with self._ledger.transaction():
            self._office.note(node.machine.name, phase, "".join(filter(str.isprintable, " ".join(words))))
            if phase == "refused":  # the installer will not touch that disk, however often it is asked
                with self._ledger.changing(node.machine.name) as node:
                    node.armed = None
        return web.Response()


async def _answers_ssh(address: str) -> bool:
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(address, SSH_PORT), PROBE_TIME)
    except OSError:
        return False
    writer.close()
    return True
