"""The head's boot services under systemd, and who trusts its CA."""

import json
import subprocess

import pytest
import yaml

from controlplane.lab.access import KEY
from controlplane.lab.layout import INVENTORY, SWITCH
from controlplane.lab.network import BRIDGE, inside

FORWARDING = "sysctl --all --pattern 'ipv4.conf.*[.]forwarding'"


def test_a_stranger_gets_no_address_and_is_discovered(on):
    ask = ["busybox", "udhcpc", "-fqn", "-t1", "-T1", "-i", BRIDGE, "-s", "/bin/true"]
    assert subprocess.run([*inside(SWITCH), *ask, "-V", "PXEClient:Arch:00007"]).returncode == 1
    (link,) = json.loads(subprocess.check_output([*inside(SWITCH), "ip", "-json", "link", "show", BRIDGE]))
    (found,) = json.loads(on("n0").check_output("muster discover --json"))
    assert (found["mac"], found["firmware"]) == (link["address"], "uefi")
    assert f'muster_mac: "{link["address"]}"' in on("n0").check_output("muster discover")


@pytest.mark.parametrize(("origin", "target"), [("bo@n0", "n1"), ("bo@n1", "n0")])
def test_a_users_ssh_knows_an_imaged_machine_at_first_sight(on, origin, target):
    assert "Permission denied" in on(origin).run(f"! ssh -o BatchMode=yes root@{target} true").stderr


def test_ansible_knows_an_imaged_node_by_the_sites_known_hosts_alone(here, site, tmp_path):
    site("--limit", "n0")  # Molecule's own run wrote the file in the scenario's folder
    host = yaml.safe_load(INVENTORY.read_text())["compute"]["hosts"]["n1"]
    del host["ansible_ssh_args"]  # the lab's list of host keys; ansible_ssh_common_args keeps ssh in the lab
    host["ansible_ssh_common_args"] += (
        f" -F none -i {KEY} -o UserKnownHostsFile=/dev/null -o BatchMode=yes -S none"
    )
    (inventory := tmp_path / "inventory.yml").write_text(yaml.safe_dump({"all": {"hosts": {"n1": host}}}))
    ask = ["ansible", "-i", inventory, "n1", "-m", "raw", "-a", "true"]
    here(*ask)
    assert "Host key verification failed" in here(*ask, status=4, ANSIBLE_SSH_ARGS="-C")


def test_the_timers_service_replaces_a_certificate_that_is_not_current(on):
    node, certificate = on("n1"), "/var/lib/muster/identity/ssh/ssh_host_ed25519_key-cert.pub"
    assert node.service("muster-renew.timer").is_running
    node.check_output(f"rm {certificate} && systemctl start muster-renew.service")
    assert " n1\n" in node.check_output(f"ssh-keygen -L -f {certificate}")
    assert [on(name).check_output("muster renew") for name in ("n0", "n1")] == ["", ""]


@pytest.mark.long
def test_an_uplink_comes_and_goes_with_its_variable(on, site):
    head = on("n0")
    head.check_output("ip link add out0 type bridge")
    before = head.check_output(FORWARDING)
    site("--limit", "n0", muster_uplink="out0")
    assert "out0.forwarding = 1" in head.check_output(FORWARDING)
    assert "masquerade" in head.check_output("nft list table inet muster")
    site("--limit", "n0")
    assert (head.check_output(FORWARDING), head.check_output("nft list tables")) == (before, "")
    head.check_output("ip link delete out0")
