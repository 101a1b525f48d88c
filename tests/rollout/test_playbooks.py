"""Running a playbook from a command, as an admin at a terminal does."""

import io
import os
import stat
import sys

import pexpect
import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from controlplane.provision.progress import Progress

PLAYBOOK = """
- hosts: all
  gather_facts: false
  vars_files: [vault.yml]
  tasks:
    - debug: {msg: "{{ secret | length }} letters"}
      run_once: true
    - muster_confirm: {question: "Really?"}
      run_once: true
      register: answer
    - fail: {msg: "confirmed: {{ answer.confirmed }}"}
      run_once: true
"""
COMMAND = """
import click
from controlplane.cli import Muster
from controlplane.cli.playbooks import runs_playbooks

@click.command()
@runs_playbooks
def go(playbooks):
    playbooks.run("{playbook}", {{}})

type("One", (Muster,), {{"get_command": lambda *_: go}})()()
"""


def test_each_phase_is_shown_once_with_its_nodes_folded():
    phases = [
        {"node": f"n{number}", "at": number, "name": "fetching", "detail": "compute"}
        for number in (1, 2, 3, 7)
    ]
    progress = Progress((said := []).append, io.StringIO())
    for event in ("runner_retry", "runner_on_ok"):
        progress.on_event({"event": event, "event_data": {"res": {"phases": phases}}})
    assert [line.split(maxsplit=1)[1] for line in said] == ["n[1-3,7]  fetching: compute"]


def test_a_failure_that_the_playbook_goes_past_is_still_shown():
    progress = Progress((said := []).append, io.StringIO())
    progress.on_event({"event": "playbook_on_task_start", "event_data": {"task": "Write the manual"}})
    failure = {"host": "n1", "ignore_errors": True, "res": {"msg": "the disk is full"}}
    progress.on_event({"event": "runner_on_failed", "event_data": failure})
    assert said == ["[WARNING]: the step 'Write the manual' failed: the disk is full"]


@pytest.mark.parametrize(("answer", "confirmed"), [("Yes", True), ("", False)])
def test_a_password_and_a_confirmation_reach_the_playbook_and_the_log_is_kept(tmp_path, answer, confirmed):
    (tmp_path / "vault.yml").write_bytes(VaultLib().encrypt("secret: hush", VaultSecret(b"sesame")))
    (tmp_path / "play.yml").write_text(PLAYBOOK)
    (tmp_path / "hosts").write_text("here ansible_connection=local\n")
    arguments = ["-c", COMMAND.format(playbook=tmp_path / "play.yml"), "install", "-i", "hosts", "-J"]
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
    with pexpect.spawn(
        sys.executable, arguments, cwd=tmp_path, env=env, encoding="utf-8", timeout=120
    ) as command:
        command.expect("Vault password: ")
        command.sendline("sesame")
        command.expect(r"4 letters.*Really\?.*Type yes to go on:")
        command.sendline(answer)
        assert f"confirmed: {confirmed}" in command.read()
    assert command.exitstatus == 1
    (log,) = (tmp_path / "muster").iterdir()
    assert "PLAY RECAP" in log.read_text()
    assert "sesame" not in log.read_text()
    assert stat.S_IMODE(log.parent.stat().st_mode) == 0o700
