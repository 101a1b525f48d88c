"""Machines for tests: network namespaces on one bridge, with no route beyond them."""

import ctypes
import os
import subprocess
from contextlib import ExitStack, contextmanager

_libc = ctypes.CDLL(None, use_errno=True)


class Host:
    def __init__(self, processes: ExitStack):
        self._processes = processes
        holder = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo && exec cat"]
        self._holder = processes.enter_context(
            subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        assert self._holder.stdout.readline()
        self.namespace = f"/proc/{self._holder.pid}/ns/net"

    def command(self, *words):
        return ["nsenter", f"--net={self.namespace}", *map(str, words)]

    def run(self, *words, **options):
        return subprocess.run(self.command(*words), capture_output=True, text=True, **options)

    def ip(self, *commands):
        done = self.run("ip", "-batch", "-", input="\n".join(commands))
        assert done.returncode == 0, done.stderr

    @contextmanager
    def running(self, *words, **options):
        with subprocess.Popen(self.command(*words), **{"stdin": subprocess.DEVNULL} | options) as process:
            try:
                yield process
            finally:
                process.kill()

    def add_bridge(self, name, address):
        self.ip(f"link add {name} type bridge", f"address add {address}/24 dev {name}", f"link set {name} up")

    def neighbour(self, bridge, name, address):
        """A new machine, whose eth0 is on this one's bridge."""
        other = Host(self._processes)
        self.ip(
            f"link add {name} type veth peer name eth0 netns {other._holder.pid}",
            f"link set {name} master {bridge} up",
        )
        other.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
        return other

    @contextmanager
    def inside(self):
        """The sockets that this thread opens meanwhile are that machine's."""
        with open("/proc/thread-self/ns/net") as home, open(self.namespace) as there:  # noqa: PTH123
            _enter(there)
            try:
                yield
            finally:
                _enter(home)


def _enter(namespace):
    if _libc.setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
