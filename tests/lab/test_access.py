"""`ssh -G` prints what ssh would do, and sends nothing."""

import shlex
import subprocess

import pytest

from controlplane.lab import access
from controlplane.lab.inventory import inventory as describe
from controlplane.lab.layout import SWITCH, Container
from controlplane.lab.network import inside
from controlplane.provision.inventory import check

MACHINES = [
    Container(name=f"n{number}", definition="base", image="", imaged=number < 2) for number in range(3)
]
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA lab"


@pytest.fixture
def inventory(tmp_path, monkeypatch):
    monkeypatch.setattr(access, "CONFIG", tmp_path / "config")
    access.CONFIG.write_text(access.ssh_config(MACHINES))
    return describe(MACHINES, KEY)


def ssh_would(options, host):
    lines = subprocess.check_output(["ssh", "-G", "-T", *shlex.split(options), host], text=True).splitlines()
    return dict(line.split(" ", 1) for line in lines)


@pytest.mark.parametrize("variable", ["ansible_ssh_args", "ansible_ssh_common_args"])
def test_either_variable_alone_keeps_ssh_inside_the_lab(inventory, variable):
    for group in ("head", "compute"):
        for host in inventory[group]["hosts"].values():
            settings = ssh_would(host[variable], host["ansible_host"])
            assert settings["proxycommand"].startswith(f"nsenter --net={SWITCH} ")


def test_host_keys_are_checked(inventory):
    settings = ssh_would(f"-F {access.CONFIG}", "n1")
    assert (settings["hostname"], settings["stricthostkeychecking"]) == (str(MACHINES[1].address), "true")


@pytest.mark.parametrize("half_made", [False, True])
def test_nothing_runs_in_place_of_a_namespace_that_is_not_there(tmp_path, half_made):
    if half_made:
        (tmp_path / "net").touch()
    assert subprocess.run([*inside(tmp_path / "net"), "touch", tmp_path / "ran"]).returncode != 0
    assert not (tmp_path / "ran").exists()


def test_the_labs_inventory_has_no_mistakes(inventory):
    groups = {name: inventory[name]["hosts"] for name in ("head", "compute")}
    hosts = {name: inventory["all"]["vars"] | own for group in groups.values() for name, own in group.items()}
    assert check(hosts, groups) == []
