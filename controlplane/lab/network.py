"""The lab's switch and cables. Nothing here touches this machine's own network, and no route leads out."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

from controlplane.lab.commands import run, wait_until
from controlplane.lab.layout import INTERFACE, NETWORK, SWITCH, SWITCH_ADDRESS, Container, Vm

BRIDGE = "switch"
BRIDGE_MAC = "52:54:00:d5:ff:ff"  # or it would change as ports come and go


def inside(namespace: Path) -> list[str]:
    """What to put before a command, to run it in that namespace. With that gone, it does not run."""
    return ["nsenter", f"--net={namespace}"]


def has_switch() -> bool:
    return os.path.ismount(SWITCH)


def make_switch() -> None:
    if not has_switch():
        _make_namespace(SWITCH)
    if not _has_port(BRIDGE):
        _ip(SWITCH, f"link add {BRIDGE} address {BRIDGE_MAC} type bridge")
    _ip(SWITCH, f"address replace {SWITCH_ADDRESS}/{NETWORK.prefixlen} dev {BRIDGE}", f"link set {BRIDGE} up")


def plug(machine: Container) -> None:
    """Give the machine a namespace, joined to the switch at a port with the machine's name."""
    _make_namespace(machine.namespace)
    peer = f"{INTERFACE} address {machine.mac} netns {machine.namespace}"
    _ip(
        SWITCH,
        f"link add {machine.name} type veth peer name {peer}",
        f"link set {machine.name} master {BRIDGE} up",
    )
    _ip(
        machine.namespace,
        f"address add {machine.address}/{NETWORK.prefixlen} dev {INTERFACE}",
        f"link set {INTERFACE} up",
    )


def plug_vm(vm: Vm) -> None:
    """A port for QEMU to take, and an address for the BMC."""
    if not _has_port(vm.name):
        _ip(SWITCH, f"tuntap add {vm.name} mode tap")
    _ip(
        SWITCH,
        f"link set {vm.name} master {BRIDGE} up",
        f"address replace {vm.bmc_address}/{NETWORK.prefixlen} dev {BRIDGE}",
    )


def unplug(machine: Container) -> None:
    if has_switch() and _has_port(machine.name):
        _ip(SWITCH, f"link delete {machine.name}")


def remove_namespace(namespace: Path) -> None:
    """Whatever still runs in it is ended, since that would keep it alive."""
    if os.path.ismount(namespace):
        wait_until(lambda: not _kill_members(namespace), f"the processes in {namespace} to end")
        run("umount", "--lazy", namespace)
    namespace.unlink(missing_ok=True)


def _make_namespace(namespace: Path) -> None:
    namespace.touch()
    run("unshare", f"--net={namespace}", "ip", "link", "set", "lo", "up")


def _ip(namespace: Path, *commands: str) -> None:
    run(*inside(namespace), "ip", "-batch", "-", script="\n".join(commands))


def _has_port(name: str) -> bool:
    return any(link["ifname"] == name for link in json.loads(run(*inside(SWITCH), "ip", "-json", "link")))


def _kill_members(namespace: Path) -> bool:
    found = False
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with suppress(OSError):  # it has ended meanwhile
            if link.samefile(namespace) and (pid := int(link.parts[2])) != os.getpid():
                os.kill(pid, signal.SIGKILL)
                found = True
    return found
