"""The lab itself. These come last, since they take it down."""

import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from controlplane.lab import power
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import INVENTORY, LAB, NETWORK, SWITCH, machines
from controlplane.lab.network import inside

PROJECT = Path(__file__).parents[3]


def namespaces_in_use():
    found = set()
    for link in Path("/proc").glob("[0-9]*/ns/net"):
        with suppress(OSError):
            found.add(link.stat().st_ino)
    return found


def remains():
    """All that this machine shows of the lab."""
    return [
        *(p.info["cmdline"] for p in psutil.process_iter(["cmdline"]) if f"{LAB}/" in str(p.info["cmdline"])),
        *(line for line in Path("/proc/mounts").read_text().splitlines() if str(LAB) in line),
        *Path("/sys/fs/cgroup").glob("muster-lab"),
        *Path("/sys/fs/cgroup").glob("*/muster-lab"),
        *LAB.parent.glob(LAB.name),
    ]


def test_no_route_leads_out_of_the_lab(here):
    for namespace in (SWITCH, *(machine.namespace for machine in machines())):
        assert [line.split()[0] for line in here(*inside(namespace), "ip", "route").splitlines()] == [
            str(NETWORK)
        ]
        assert "default" not in here(*inside(namespace), "ip", "-6", "route")


def test_this_machine_has_no_link_to_the_lab(here):
    prefix = str(NETWORK).rpartition(".")[0]
    assert prefix not in here("ip", "address") + here("ip", "route", "show", "table", "all")


def test_a_wrong_host_key_is_refused(here, tmp_path):
    ssh = ["ssh", "-F", LAB / "ssh/config", "-S", "none", "-o", f"UserKnownHostsFile={tmp_path}/known"]
    ssh += ["-o", "GlobalKnownHostsFile=/dev/null"]  # or the cluster's CA would vouch for the real key
    known = (LAB / "ssh/known_hosts").read_text().splitlines()
    (tmp_path / "known").write_text(f"{known[1].split()[0]} {known[2].split(maxsplit=1)[1]}\n")
    assert "Host key verification failed" in here(*ssh, "n1", "true", status=255)


def test_up_again_starts_only_what_is_off(here):
    power.power_off(machines()[2])
    assert "Starting n2\n" in here("muster", "lab", "up")
    assert here("muster", "lab", "ssh", "bo@n2", "whoami") == "bo\n"


def test_down_leaves_nothing(here):
    namespaces = {path.stat().st_ino for path in LAB.glob("*.net")}
    assert len(namespaces & namespaces_in_use()) == len(machines()) + 1
    here("muster", "lab", "down")
    assert remains() == []
    assert not namespaces & namespaces_in_use()


def test_site_yml_says_that_the_lab_is_down(here):
    output = here("unshare", "--net", "ansible-playbook", "site.yml", status=2)
    assert "the lab is down" in output
    assert "Set up the head" not in output


@pytest.mark.parametrize(
    "sign", [SWITCH, INVENTORY, LAB / "n0.net", LAB / "machines/n2/console.log"], ids=str
)
def test_down_leaves_nothing_of_a_start_that_was_killed(here, sign):
    with subprocess.Popen(["muster", "lab", "up"], cwd=PROJECT, stdout=subprocess.DEVNULL) as start:
        wait_until(sign.exists, f"{sign} to appear")
        start.kill()
    here("muster", "lab", "down")
    assert remains() == []


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_installed_muster_needs_no_checkout(here, tmp_path, source):
    uv = [PROJECT / ".uv/bin/uv", "--quiet", "--system-certs"]
    if source == "wheel":
        here(*uv, "build", "--out-dir", tmp_path)
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+{PROJECT.as_uri()}"
    here(*uv, "venv", "--python", "/usr/bin/python3", tmp_path / "venv")
    here(*uv, "pip", "install", "--compile-bytecode", "--python", tmp_path / "venv", package)

    def run(command, cwd=tmp_path, **variables):
        return here(*command.split(), cwd=cwd, PATH=f"{tmp_path}/venv/bin:/usr/sbin:/usr/bin", **variables)

    local = {"MUSTER_DIR": str(tmp_path / "local")}
    try:
        run("muster local start --nodes 1", **local)
        assert run("muster run -- echo hi", **local) == "hi\n"
    finally:
        run("muster local stop", **local)
    run("muster init site")
    try:
        run("muster lab up --nodes 1", cwd=tmp_path / "site")
        run("ansible-playbook site.yml", cwd=tmp_path / "site")
        assert run("muster lab ssh bo@n0 muster run -- hostname") == "n1\n"
    finally:
        run("muster lab down")
