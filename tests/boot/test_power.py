"""Power, against the lab's BMCs on loopback: ipmitool with ipmi_sim, and Redfish over HTTPS."""

import asyncio
import hashlib
import socket
import ssl
import stat
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from aiohttp import web
from msgspec.structs import replace

from controlplane.boot import bmc, ipmi, switchboard
from controlplane.boot.bmc import Bmc, store_bmcs
from controlplane.boot.power import power
from controlplane.client import Client
from controlplane.lab import ipmi as lab_ipmi
from controlplane.lab import redfish as lab_redfish
from controlplane.lab.bmc import make_certificate
from controlplane.model.errors import MusterError
from controlplane.provision.reboot import network_entry, over_ssh
from tests.boot import bench_chassis
from tests.local_cluster import until

PASSWORD = "open-$esame;1"
only_redfish = pytest.mark.parametrize("bench", ["redfish"], indirect=True)
only_ipmi = pytest.mark.parametrize("bench", ["ipmi"], indirect=True)


def free_port(kind):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def ipmi_bmc(folder):
    port, chassis = free_port(socket.SOCK_DGRAM), [sys.executable, bench_chassis.__file__, "diary"]
    command = lab_ipmi.simulator(folder, "127.0.0.1", port, "admin", PASSWORD, chassis)
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL) as simulator:
        try:
            until(lambda: psutil.Process(simulator.pid).net_connections("udp"), 10)
            yield {"port": port}
        finally:
            simulator.kill()


@contextmanager
def redfish_bmc(folder, chassis, requests):
    @web.middleware
    async def spy(request, handler):
        requests.append(request.path)
        return await handler(request)

    make_certificate(folder)
    app = lab_redfish.application(chassis, "admin", PASSWORD)
    app.middlewares.insert(0, spy)
    loop, runner = asyncio.new_event_loop(), web.AppRunner(app, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, ssl_context=lab_redfish.tls(folder)).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    certificate = ssl.PEM_cert_to_DER_cert((folder / "cert.pem").read_text())
    try:
        yield {"port": runner.addresses[0][1], "fingerprint": hashlib.sha256(certificate).hexdigest()}
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()


@pytest.fixture(params=["ipmi", "redfish"])
def bench(request, tmp_path, monkeypatch):
    """The node n1, which is off. `configure` changes what the head knows of its BMC."""
    monkeypatch.setattr(bmc, "BMCS", tmp_path / "boot/bmcs.json")
    chassis, requests = bench_chassis.BenchChassis(tmp_path / "diary"), []
    with ipmi_bmc(tmp_path) if request.param == "ipmi" else redfish_bmc(tmp_path, chassis, requests) as place:
        right = Bmc(protocol=request.param, address="127.0.0.1", user="admin", password=PASSWORD, **place)

        def configure(**changes):
            store_bmcs({"n1": replace(right, **changes)})

        configure()
        yield SimpleNamespace(chassis=chassis, configure=configure, requests=requests, folder=tmp_path)


def refusal(action="on"):
    with pytest.raises(MusterError) as raised:
        power("n1", action)
    return str(raised.value)


def test_on_and_off_change_only_what_is_not_so_already(bench):
    actions = ["status", "off", "on", "on", "status", "off"]
    assert [power("n1", action) for action in actions] == ["off", "off", "on", "on", "on", "off"]
    assert bench.chassis.events == ["on", "off"]


def test_a_cycle_starts_a_node_that_is_off_and_sets_the_network_boot_while_it_is(bench):
    assert power("n1", "cycle") == power("n1", "cycle", network_boot=True) == "on"
    assert bench.chassis.events == ["on", "off", "network", "on"]


@pytest.mark.parametrize(
    "wrong", [{"password": "not-it-at-all"}, {"user": "nobody"}], ids=["password", "user"]
)
def test_a_wrong_account_is_named_as_the_cause_and_not_repeated(bench, wrong):
    bench.configure(**wrong)
    words = refusal()
    assert next(iter(wrong)) in words
    assert "correct muster_bmc" in words
    assert "not-it" not in words
    assert PASSWORD not in words
    assert bench.chassis.events == []


def test_a_silent_bmc_is_an_error_that_gives_its_address(bench, monkeypatch):
    monkeypatch.setattr(ipmi, "RETRIES", ("-N", "1", "-R", "1"))
    bench.configure(port=free_port(socket.SOCK_DGRAM))
    assert refusal().startswith("the BMC at 127.0.0.1 does not answer")


@only_ipmi
def test_the_password_is_in_no_process_list_and_only_root_can_read_its_file(bench):
    listing = bench.folder / "processes"
    script = (bench.folder / "chassis").read_text().replace("exec", f"ps axww >>{listing}\nexec", 1)
    (bench.folder / "chassis").write_text(script)  # it runs while ipmitool waits for its answer
    power("n1", "status")
    assert "ipmitool -v" in listing.read_text()
    assert PASSWORD not in listing.read_text() + repr(bmc.stored_bmcs())
    assert stat.S_IMODE(bmc.BMCS.stat().st_mode) == 0o600


@only_redfish
@pytest.mark.parametrize("fingerprint", [None, "0" * 64])
def test_a_certificate_that_is_not_trusted_gets_no_request_and_the_error_says_how_to_pin_it(
    bench, fingerprint
):
    right = bmc.stored_bmcs()["n1"].fingerprint
    bench.configure(fingerprint=fingerprint)
    assert right in refusal()
    assert bench.requests == []


@only_redfish
def test_a_certificate_from_a_trusted_ca_needs_no_pin_but_must_name_the_bmc(bench, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(bench.folder / "cert.pem"))
    bench.configure(fingerprint=None)
    assert "IP address mismatch" in refusal()
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest, real=socket.getaddrinfo: real("127.0.0.1", *rest)
    )
    bench.configure(fingerprint=None, address="bmc")
    assert power("n1", "on") == "on"


@only_redfish
def test_a_system_that_the_bmc_lacks_is_not_guessed_at(bench):
    bench.configure(system="2")
    assert "has the systems [1]" in refusal()


@only_redfish
def test_a_node_with_a_running_task_keeps_its_power_unless_forced(bench, cluster):
    def cut(force):
        (outcome,) = switchboard.switch(cluster.client, ["n1"], "off", False, force)
        switchboard.release(cluster.client, ["n1"])
        return outcome

    power("n1", "on")
    job = cluster.submit("--require", "name=n1", "--", "sleep", "600")
    until(lambda: cluster.attempts(job))
    assert "tasks are running there" in cut(force=False).error
    assert bench.chassis.on
    assert cluster.node("n1").drains == []
    assert cut(force=True).power == "off"


@only_redfish
def test_no_task_can_start_on_a_node_between_the_look_and_the_cut(bench, cluster):
    outcomes = switchboard.switch(cluster.client, ["n1", "n2"], "cycle", False, False)
    assert [(outcome.power, outcome.over_ssh) for outcome in outcomes] == [("on", False), (None, True)]
    assert cluster.client.nodes(["name=*"]) == []
    switchboard.release(cluster.client, ["n1", "n2"])
    assert len(cluster.client.nodes(["name=*"])) == 2


@only_redfish
def test_with_the_scheduler_down_a_node_can_be_started_but_is_not_cut(bench):
    client = Client(bench.folder / "no-socket")
    assert switchboard.switch(client, ["n1"], "on", False, False)[0].power == "on"
    assert "--force" in switchboard.switch(client, ["n1"], "off", False, False)[0].error
    assert bench.chassis.on


MAC = "02:00:5e:00:53:0a"
CARD = "PciRoot(0x0)/Pci(0x3,0x0)/MAC(02005e00530a,1)"
ENTRIES = f"""\
BootOrder: 0001,0002,0003,0004,000A
Boot0001* Disk\tHD(2,GPT,0,0x800,0x8000)/File(\\EFI\\BOOT\\BOOTX64.EFI)
Boot0002* Other card\tPciRoot(0x0)/Pci(0x4,0x0)/MAC(02005e00530b,1)/IPv4(0.0.0.00.0.0.0,0,0)
Boot0003* HTTP\t{CARD}/IPv4(0.0.0.00.0.0.0,0,0)/Uri()
Boot0004* PXEv6\t{CARD}/IPv6([::]:<->[::]:,0,0)
Boot000A* PXEv4\t{CARD}/IPv4(0.0.0.00.0.0.0,0,0)
"""


def test_the_firmwares_entry_for_pxe_is_found_by_the_mac():
    assert network_entry(ENTRIES, MAC) == "000A"
    assert network_entry(ENTRIES, "02:00:5e:00:53:0c") is None


@pytest.mark.parametrize(("listing", "left_to_do"), [(ENTRIES, False), (None, True)])
def test_without_a_bmc_the_network_boot_is_set_before_the_reboot_or_left_to_a_person(listing, left_to_do):
    commands = []

    def shell(command):
        commands.append(command)
        return listing if command == "efibootmgr --verbose" else ""

    outcome, by_hand = over_ssh(shell, "n1", "cycle", MAC, network_boot=True)
    assert (outcome.error, "boot menu" in by_hand) == (None, left_to_do)
    assert ("efibootmgr --bootnext 000A" in commands) != left_to_do
    assert commands[-1].endswith("systemctl reboot")
