"""install.yml itself, with this machine for a head, and a node that SSH does not reach."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pexpect
import pytest

from controlplane.boot.ledger import Ledger
from controlplane.model.images import MANIFEST
from controlplane.model.machines import Cluster, Machine
from controlplane.provision.bundle import BUNDLE, OWN_CONFIG, PACKAGE
from controlplane.rollout import runs
from tests.local_cluster import until
from tests.manual.clusters import NEW

pytestmark = pytest.mark.root

INVENTORY = """
all:
  vars: {{muster_network: 192.0.2.0/24, muster_interface: eth1, ansible_python_interpreter: {python}}}
head:
  hosts:
    n0: {{ansible_host: 192.0.2.1, ansible_ssh_executable: {folder}/ssh-to-here}}
compute:
  hosts:
    b1:
      ansible_host: 192.0.2.11
      ansible_ssh_executable: {folder}/ssh-to-nothing
      muster_install_time: 1s
      muster_boot: diskless
      muster_mac: "52:54:00:00:00:01"
"""
# In this form it leaves the head's own roles alone.
SITE = f"- {{import_playbook: {BUNDLE}/playbooks/install.yml, vars: {{muster_install_optional: true}}}}"
# In a mount namespace of its own, the test's folders appear as /opt/muster and /var/lib/muster.
AS_HEAD = """
mount -t overlay -o lowerdir=$PWD/opt:/opt head /opt
mount -t overlay -o lowerdir=$PWD/lib:/var/lib head /var/lib
mount --bind state /var/lib/muster
exec "$@"
"""
HASTY_ANSIBLE = """
from controlplane.rollout import runs
runs.RENEWAL = 0.2
from ansible.cli.playbook import main
main()
"""


@dataclass
class Head:
    folder: Path
    ledger: Ledger
    env: dict

    def install(self):
        command = ["unshare", "--mount", "sh", "-ec", AS_HEAD, "sh", sys.executable, "-c", HASTY_ANSIBLE]
        command += ["-i", "hosts.yml", "-e", f"muster_to_image={NEW.id}", "site.yml"]
        return pexpect.spawn(
            shlex.join(command), cwd=self.folder, env=self.env, encoding="utf-8", timeout=120
        )


@pytest.fixture
def head(new_cluster, tmp_path):
    libraries = f"opt/muster/lib/python3.{sys.version_info.minor}/site-packages"
    for folder in (libraries, "lib/muster", f"state/images/{NEW.id}"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / libraries / "controlplane").symlink_to(PACKAGE)
    (tmp_path / "state/images" / NEW.id / MANIFEST).write_bytes(msgspec.json.encode(NEW))
    (tmp_path / "hosts.yml").write_text(INVENTORY.format(python=sys.executable, folder=tmp_path))
    (tmp_path / "site.yml").write_text(SITE)
    for name, script in {"here": 'for last; do :; done; exec sh -c "$last"', "nothing": "exit 255"}.items():
        (ssh := tmp_path / f"ssh-to-{name}").write_text(f"#!/bin/sh\n{script}\n")
        ssh.chmod(0o755)
    ledger = Ledger(tmp_path / "state/boot/ledger.db")
    ledger.describe(Cluster(name="test", head="n0", addresses={}), [Machine(name="b1", boot="diskless")])
    env = new_cluster.start(nodes=1).env | {"ANSIBLE_CONFIG": str(OWN_CONFIG), "LC_ALL": "C.UTF-8"}
    return Head(tmp_path, ledger, env | {"ANSIBLE_NOCOLOR": "1"})


def test_an_install_is_refused_a_node_that_a_rollout_has(head):
    runs.start(head.ledger, "elsewhere 1 1", "rollout", "bo@laptop", ["b1"], dead=())
    with head.install() as install:
        assert "a rollout by bo@laptop has been under way" in " ".join(install.read().split())
    assert (install.exitstatus, list(head.ledger.every(runs.Run))) == (2, ["elsewhere 1 1"])


def test_an_install_keeps_its_lock_while_it_waits_and_gives_it_up_though_it_fails(head):
    with head.install() as install:
        install.expect("Type yes to go on:")
        for _ in range(2):
            (run,) = head.ledger.every(runs.Run).values()
            until(lambda run=run: head.ledger.get(runs.Run, run.id).heard > run.heard)
        with pytest.raises(runs.Locked, match="an install by"):
            runs.start(head.ledger, "other", "rollout", "bo", ["b1"], dead=())
        install.sendline("yes")
        assert "b1: it did not ask to boot" in " ".join(install.read().split())
    assert head.ledger.every(runs.Run) == {}


def test_an_install_that_has_lost_its_lock_arms_nothing(head):
    with head.install() as install:
        install.expect("Type yes to go on:")
        (run,) = head.ledger.every(runs.Run)
        head.ledger.remove(runs.Run, run)
        install.sendline("yes")
        said = " ".join(install.read().split())
    assert "another run has taken over" in said
    assert "Arm them" not in said
