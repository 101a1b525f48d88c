"""What Ansible makes of nodes that it cannot log in to, against a real sshd on loopback."""

import getpass
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.provision.bundle import BUNDLE
from controlplane.provision.plan import make_plan
from tests.dispatch.engines import Sshd

PLAYBOOK = """
- hosts: all
  gather_facts: false
  tasks:
    - {muster_survey: {}, register: muster_survey}
    - {muster_triage: {known: [], ledger: {}}, run_once: true}
"""


@pytest.mark.slow
def test_site_yml_names_the_cause_and_calls_off_only_the_node_that_does_not_answer(tmp_path):
    sshd, vacant = Sshd(tmp_path), socket.socket()
    sshd.make_key("wrong")
    vacant.bind(("127.0.0.1", 0))

    def node(port=sshd.port, key="key", known="known_hosts"):
        options = f"-F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile={tmp_path / known}"
        return {"ansible_port": port, "ansible_ssh_args": f"{options} -i {tmp_path / key}"}

    nodes = {"n1": node(port=vacant.getsockname()[1]), "n2": node(key="wrong"), "n3": node(known="empty")}
    machines = {name: {"ansible_host": "127.0.0.1", "muster_boot": "diskless"} for name in ["n0", *nodes]}
    plan = make_plan(machines, {"head": ["n0"], "compute": list(nodes)})
    common = {"ansible_host": "127.0.0.1", "ansible_user": getpass.getuser(), "muster_plan": plan}
    (tmp_path / "hosts.json").write_text(json.dumps({"all": {"hosts": nodes, "vars": common}}))
    (tmp_path / "play.yml").write_text(PLAYBOOK)
    sshd.start()
    try:
        done = subprocess.run(
            [Path(sys.executable).with_name("ansible-playbook"), "--inventory=hosts.json", "play.yml"],
            cwd=tmp_path,
            env=os.environ | {"ANSIBLE_CONFIG": str(BUNDLE / "ansible.cfg"), "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    finally:
        sshd.stop()
        vacant.close()
    said = {name: why for why, name in re.findall(r"since (.*?): (n\d)", " ".join(done.stderr.split()))}
    assert said["n1"] == "they are off", done.stdout
    assert "cannot log in (it refuses the login" in said["n2"]
    assert "cannot log in (its host key is unknown" in said["n3"]
