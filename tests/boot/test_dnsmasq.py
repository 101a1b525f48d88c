"""The real dnsmasq, asked by a real DHCP client and by iPXE."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from controlplane.boot import dnsmasq, ipxe
from controlplane.boot.discovery import strangers
from tests.boot.rack import CLUSTER, HEAD, LEASED, MACHINES, OLD
from tests.local_cluster import until

pytestmark = pytest.mark.root
UNKNOWN = "52:54:00:99:99:99"


@contextmanager
def serving(host, folder, settings, *options):
    """Gives dnsmasq's log."""
    log = folder / "log"
    command = ["dnsmasq", "--no-daemon", f"--conf-file={folder}/conf", *options]
    folder.mkdir(exist_ok=True)
    (folder / "conf").write_text(settings)
    with log.open("w") as sink, host.running(*command, stderr=sink):
        until(lambda: "started" in log.read_text())
        yield lambda: [(0.0, line.partition(": ")[2]) for line in log.read_text().splitlines()]


def head_serving(rack, folder, proxy=False):
    for kind in dnsmasq.KINDS:
        (folder / f"{kind}.ipxe").write_text(ipxe.first_script(HEAD, diskless=kind == "diskless"))
    for loader in set(dnsmasq.LOADERS.values()):
        (folder / loader).symlink_to(Path("/usr/lib/ipxe", loader))
    settings = dnsmasq.configuration(CLUSTER, MACHINES.values(), "cluster", proxy, uplink=False)
    return serving(rack.head, folder, settings, f"--tftp-root={folder}")


def ask(host, folder, mac, arch=0, in_ipxe=False, vendor=None):
    """The address and the file that a machine with this MAC is given."""
    (script := folder / "bound").write_text('#!/bin/sh\n[ "$1" != bound ] || echo $ip $boot_file\n')
    script.chmod(0o755)
    options = ["-V", vendor or f"PXEClient:Arch:{arch:05}:UNDI:002001", "-x", f"93:{arch:04x}"]
    options += ["-x", f"77:{b'iPXE'.hex()}"] if in_ipxe else ["-C"]
    host.ip(f"link set eth0 address {mac}")
    return host.run("busybox", "udhcpc", "-fqn", "-t1", "-T1", "-s", script, *options).stdout.split()


@pytest.fixture(scope="module")
def client(_rack):
    return _rack.head.neighbour("cluster", "client", "10.99.0.250")


def test_firmware_gets_ipxe_and_ipxe_gets_a_script_at_the_same_address(rack, client, tmp_path):
    disk, memory = MACHINES["disk"].mac, MACHINES["memory"].mac
    with head_serving(rack, tmp_path):
        assert ask(client, tmp_path, disk) == ["10.99.0.2", "undionly.kpxe"]
        assert ask(client, tmp_path, disk, arch=7) == ["10.99.0.2", "snponly.efi"]
        assert ask(client, tmp_path, disk, arch=7, in_ipxe=True) == ["10.99.0.2", "disk.ipxe"]
        assert ask(client, tmp_path, memory, in_ipxe=True) == ["10.99.0.3", "diskless.ipxe"]


@pytest.mark.parametrize("proxy", [False, True])
def test_strangers_and_adopted_machines_get_no_answer_and_strangers_are_discovered(
    rack, client, tmp_path, proxy
):
    forged = "1 DHCPDISCOVER(cluster) 52:54:00:66:66:66 ignored"
    with head_serving(rack, tmp_path, proxy) as log:
        assert ask(client, tmp_path, UNKNOWN, arch=7) == []
        assert ask(client, tmp_path, MACHINES["desk"].mac) == []
        assert ask(client, tmp_path, "52:54:00:77:77:77", vendor=f"a laptop\n{forged}") == []
    assert [ignored.mac for ignored in strangers(log(), CLUSTER, ())] == [UNKNOWN, MACHINES["desk"].mac]
    found = strangers(log(), CLUSTER, {machine.mac for machine in MACHINES.values()})
    assert [(each.name, each.address, each.mac, each.firmware) for each in found] == [
        ("n2", "10.99.0.6", UNKNOWN, "uefi")
    ]


def test_no_other_interface_is_served(rack, tmp_path):
    rack.head.add_bridge("office", "10.99.1.1")
    elsewhere = rack.head.neighbour("office", "elsewhere", "10.99.1.2")
    with head_serving(rack, tmp_path) as log:
        assert ask(elsewhere, tmp_path, MACHINES["disk"].mac) == []
    assert not [line for _, line in log() if "DHCPDISCOVER" in line]


@pytest.mark.parametrize(("gateway", "found"), [(None, False), ("10.99.0.254", True), ("1.2.3.4", False)])
def test_outside_names_are_looked_up_for_nodes_behind_a_private_router(rack, tmp_path, gateway, found):
    (tmp_path / "resolv.conf").write_text(f"nameserver {LEASED}\n")
    ours = dnsmasq.configuration(replace(CLUSTER, gateway=gateway), (), "cluster", proxy=True, uplink=False)
    with (
        serving(rack.hosts["leased"], tmp_path / "theirs", "no-resolv\naddress=/filer.test/10.99.0.77"),
        serving(rack.head, tmp_path, ours, f"--resolv-file={tmp_path}/resolv.conf"),
    ):
        answer = rack.hosts["disk"].run("busybox", "nslookup", "-type=a", "filer.test", HEAD).stdout
    assert ("10.99.0.77" in answer) == found


@contextmanager
def powered(rack, folder, name):
    """A machine with iPXE in its network card. Gives what its screen has shown."""
    rack.head.ip("tuntap add tap mode tap", "link set tap master cluster up")
    rack.hosts[name].ip("link set eth0 down")  # it stands in for the same machine
    rack.head.ip("neighbour flush all")
    card = [
        "-netdev",
        "tap,id=n,ifname=tap,script=no,downscript=no",
        "-device",
        f"virtio-net-pci,netdev=n,mac={MACHINES[name].mac},bootindex=0",
    ]
    qemu = [
        "qemu-system-x86_64",
        "-nodefaults",
        "-nographic",
        "-serial",
        f"file:{folder}/screen",
        *card,
    ]
    (screen := folder / "screen").touch()
    try:
        with rack.head.running(*qemu, stdout=subprocess.DEVNULL):
            yield lambda: screen.read_text(errors="replace")
    finally:
        rack.head.ip("link delete tap", "neighbour flush all")
        rack.hosts[name].ip("link set eth0 up")


def test_a_diskless_node_beside_another_dhcp_server_keeps_asking_until_the_head_answers(rack, tmp_path):
    rack.set("memory", current=OLD)
    rack.stop()
    theirs = "port=0\nleasefile-ro\nno-ping\ndhcp-range=10.99.0.100,10.99.0.110\ndhcp-option=option:router"
    with (
        serving(rack.hosts["leased"], tmp_path / "theirs", theirs),
        head_serving(rack, tmp_path, proxy=True),
        powered(rack, tmp_path, "memory") as screen,
    ):
        until(lambda: "Connection reset" in screen())
        rack.serve(proxy=True)
        until(lambda: "running aaaa" in screen())
