"""Site folders, and the part of site.yml that comes before any connection."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.model.errors import BadInput, MusterError
from controlplane.provision.host import require_root
from controlplane.provision.site import init_site


def run_site(folder, inventory):
    """Returns the output, and whether Ansible tried to connect. Its ssh is one that only leaves a mark."""
    ssh = folder / "ssh"
    ssh.write_text(f"#!/bin/sh\ntouch {folder}/connected\nexit 255\n")
    ssh.chmod(0o755)
    (folder / "hosts.yml").write_text(inventory)
    done = subprocess.run(
        [Path(sys.executable).with_name("ansible-playbook"), "--inventory=hosts.yml", "site.yml"],
        cwd=folder,
        env=os.environ | {"ANSIBLE_SSH_EXECUTABLE": str(ssh), "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode != 0
    return " ".join(done.stdout.split()), (folder / "connected").exists()


@pytest.fixture
def site(tmp_path):
    init_site(tmp_path)
    return tmp_path


def test_a_new_site_knows_no_address(site):
    assert [path.name for path in (site / "inventory").iterdir()] == ["lab.yml"]
    lines = (site / "inventory/lab.yml").read_text().splitlines()
    assert [line for line in lines if not line.startswith("#")] == ["plugin: muster_lab"]


def test_init_again_mends_the_link_and_keeps_the_sites_own_choices(site):
    (site / "images/compute.yml").write_text("mine")
    (site / "inventory/lab.yml").unlink()
    (site / "muster").unlink()
    (site / "muster").symlink_to("/gone")
    assert init_site(site) == []
    assert (site / "images/compute.yml").read_text() == "mine"
    assert (site / "muster/roles/muster_head").is_dir()


def test_init_removes_nothing_that_is_in_its_way(tmp_path):
    (tmp_path / "muster").write_text("mine")
    with pytest.raises(BadInput, match="in the way"):
        init_site(tmp_path)


def test_init_with_a_heads_own_muster_says_what_it_lacks(tmp_path, monkeypatch):
    monkeypatch.setattr("controlplane.provision.site.OWN_CONFIG", tmp_path / "site-packages/ansible.cfg")
    with pytest.raises(BadInput, match="with no playbooks"):
        init_site(tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_the_command_that_is_given_for_sudo_needs_no_path(monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    with pytest.raises(MusterError) as refusal:
        require_root("building", "image --help")
    sudo, *command = shlex.split(str(refusal.value).split("`")[1])
    assert sudo == "sudo"
    assert "build" in subprocess.check_output(command, env={"PATH": ""}, text=True)


def test_site_yml_with_no_machines_says_so(site):
    output, connected = run_site(site, "all: {}")
    assert "the lab is down" in output
    assert not connected


def test_site_yml_lists_every_mistake_before_it_connects(site):
    inventory = """
        head: {hosts: {n0: {ansible_host: 127.0.0.10}}}
        compute:
          hosts:
            n1: {ansible_host: 127.0.0.11, muster_slot: 2}
            n2: {ansible_host: 127.0.0.12, muster_mac: 52:54:00:12:34:01, muster_comment: "{{ nothing }}"}
    """
    output, connected = run_site(site, inventory)
    assert "3 mistakes" in output
    assert "n1: there is no variable muster_slot; did you mean muster_slots?" in output
    assert "n2: muster_mac: the MAC was read as a number" in output
    assert "n2: muster_comment: 'nothing' is undefined" in output
    assert not connected


def test_site_yml_goes_no_further_than_a_head_that_does_not_answer(site):
    output, connected = run_site(
        site, "{head: {hosts: {127.0.0.10: }}, compute: {hosts: {127.0.0.11: , 127.0.0.12: }}}"
    )
    assert connected
    assert "UNREACHABLE" in output
    assert "See which nodes answer" not in output
    assert "muster_identity" not in output
