"""A head with the real boot service, and nodes to ask it from."""

import hashlib
import http.client
import socket
import sys
import time
from contextlib import ExitStack, closing

from controlplane.boot.issuing import keep_head
from controlplane.boot.ledger import Ledger
from controlplane.machine import enrol
from controlplane.model.imaging import Arming
from controlplane.model.machines import BOOT_PORT, Cluster, DiskChoice, Machine
from tests.boot.wire import Host
from tests.local_cluster import until

HEAD, LEASED = "10.99.0.1", "10.99.0.200"
OLD, NEW = "a" * 64, "b" * 64
MACHINES = {
    "n0": Machine(name="n0", boot="disk", mac="52:54:00:00:00:00"),
    "disk": Machine(name="disk", boot="disk", mac="52:54:00:00:00:0a", disk=DiskChoice(only=True)),
    "memory": Machine(
        name="memory", boot="diskless", mac="52:54:00:00:00:0b", scratch=2**30, kernel_options="quiet"
    ),
    "desk": Machine(name="desk", mac="52:54:00:00:00:0c"),
    "n1": Machine(name="n1", boot="diskless", mac="52:54:00:00:00:0d"),  # whose nanny is connected
}
ADDRESSES = {name: f"10.99.0.{number}" for number, name in enumerate(MACHINES, 1)}
CLUSTER = Cluster(name="test", head="n0", addresses=ADDRESSES, network="10.99.0.0/24")
SERVE = """
import pathlib, sys
from controlplane.boot import office, service
from controlplane.system.daemon import run
host, proxy, *paths = sys.argv[1:]
state, socket = map(pathlib.Path, paths)
settings = office.BootSettings(host=host, proxy_dhcp=proxy == "True", state=state, head_socket=socket)
run(service.serve(settings))
"""


class Rack:
    def __init__(self, processes, state, head_socket):
        self.state, self._head_socket = state, head_socket
        self.head = Host(processes)
        self.head.add_bridge("cluster", HEAD)
        self.hosts = {"n0": self.head}
        for name, address in [*list(ADDRESSES.items())[1:], ("leased", LEASED)]:
            self.hosts[name] = self.head.neighbour("cluster", name, address)
        keep_head(state, "n0", HEAD)
        self.digest = hashlib.sha256((state / "ca/ca.pem").read_bytes()).hexdigest()
        self.ledger = Ledger(state / "boot/ledger.db")
        for image in (OLD, NEW):
            (folder := state / "images" / image).mkdir(parents=True)
            (folder / "root.squashfs").write_bytes(b"root")
            (folder / "initrd.img").write_bytes(b"initrd")
            # iPXE runs a script as readily as a kernel, and much sooner.
            (folder / "vmlinuz").write_text(f"#!ipxe\necho running {image[:4]}\nprompt\n")
        self._service, self._proxy = processes.enter_context(ExitStack()), None

    def serve(self, proxy=False):
        if self._proxy is not proxy:
            self.stop()
            self._service.enter_context(
                self.head.running(sys.executable, "-c", SERVE, HEAD, proxy, self.state, self._head_socket)
            )
            until(self._is_up)
            self._proxy = proxy

    def stop(self):
        self._service.close()
        self._proxy = None

    def _is_up(self):
        with self.head.inside(), socket.socket() as probe:
            return probe.connect_ex((HEAD, BOOT_PORT + 1)) == 0

    def arm(self, name, seconds=600):
        self.set(name, armed=Arming(image=NEW, until=time.time() + seconds))

    def set(self, name, **fields):
        with self.ledger.changing(name) as node:
            for field, value in fields.items():
                setattr(node, field, value)

    def phases(self, name):
        return [phase.name for phase in self.ledger.node(name).phases]

    def curl(self, host, path, body=None):
        """As any user of that machine can."""
        with self.hosts[host].inside(), closing(http.client.HTTPConnection(HEAD, BOOT_PORT)) as connection:
            connection.request("GET" if body is None else "POST", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def script(self, name, host=None):
        return self.curl(host or name, f"/boot/{MACHINES[name].mac.replace(':', '-')}")[1]

    def enrol(self, name, state):
        with self.hosts[name].inside():
            return enrol.enrol(state, HEAD, self.digest)
