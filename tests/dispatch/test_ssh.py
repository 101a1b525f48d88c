"""What is particular to the ssh dispatcher."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.local_cluster import alive, until


@contextmanager
def outage(site):
    site.engine.stop()
    try:
        yield
    finally:
        site.engine.start()


def test_listed_machines_join_the_roster_with_their_facts(ssh):
    (node,) = ssh.client.nodes(["rack=s2"], info=True)
    assert (node.name, node.slots, node.facts.release) == ("s2", 2, os.uname().release)
    assert node.facts.memory == psutil.virtual_memory().total


def test_a_task_outlives_its_connection_and_is_not_started_again_meanwhile(ssh):
    job, pid = ssh.running(f"{ssh.gate()}; echo whole >out")
    with outage(ssh):
        until(lambda: {node.state for node in ssh.client.nodes()} == {"lost"})
        assert "cannot be reached over SSH" in ssh.attempts(job)[0].detail
        ssh.open_gate()
        until(lambda: not alive(pid))
    ssh.wait(job)
    assert ssh.outcomes(job) == ["succeeded"]
    assert ssh.results(job)["out"] == "whole\n"


def test_a_machine_that_an_admin_declared_dead_has_its_task_ended_if_it_comes_back(ssh):
    job, pid = ssh.running(ssh.gate(), "--retries=0")
    node = ssh.attempts(job)[0].node
    with outage(ssh):
        until(lambda: ssh.node(node).state == "lost")
        ssh.client.forget([node])
        ssh.wait(job, "failed")
        assert alive(pid)
    until(lambda: not alive(pid) and not ssh.directories(job))


def test_a_task_whose_keeper_was_killed_is_dead_before_it_runs_again(ssh):
    script = f"[ $MUSTER_ATTEMPT = 2 ] || {{ echo $$ >{ssh.cwd}/first; exec sleep 600; }}"
    job, pid = ssh.running(f"{script}; ! grep -s sleep /proc/$(cat {ssh.cwd}/first)/cmdline")
    until(lambda: ssh.read("first"))
    keeper = psutil.Process(pid).parent()
    for process in [keeper, *(child for child in keeper.children() if child.pid != pid)]:
        process.send_signal(signal.SIGKILL)
    ssh.wait(job)
    assert ssh.outcomes(job) == ["lost", "succeeded"]


def test_a_process_that_escaped_with_the_log_does_not_hide_the_keepers_death(ssh):
    job, pid = ssh.running(f"env -i setsid sh -c ': >{ssh.cwd}/escaped; {ssh.gate()}' & wait", "--retries=0")
    try:
        until((ssh.cwd / "escaped").exists)
        psutil.Process(pid).parent().kill()
        until(lambda: ssh.outcomes(job) == ["lost"])
    finally:
        ssh.open_gate()


@pytest.mark.root
def test_a_task_that_has_filled_its_disk_can_be_cancelled(ssh):
    beside_sshd = ["nsenter", f"--target={ssh.engine.process.pid}", "--mount"]
    subprocess.run(
        [*beside_sshd, "mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", ssh.engine.scratch], check=True
    )
    try:
        job, pid = ssh.running(f"cat /dev/zero >big 2>&-; touch {ssh.cwd}/full; {ssh.gate()}")
        until((ssh.cwd / "full").exists)
        ssh.client.cancel(job)
        until(lambda: not alive(pid))
        ssh.wait(job, "cancelled")
        assert "is its disk full?" in ssh.attempts(job)[0].detail
    finally:
        subprocess.run([*beside_sshd, "umount", "--lazy", ssh.engine.scratch], check=True)


def test_results_that_lay_on_a_machine_through_its_restart_are_not_believed(ssh):
    job, pid = ssh.running(f"{ssh.gate()}; echo $MUSTER_ATTEMPT >out")
    with outage(ssh):
        ssh.open_gate()
        (directory,) = ssh.directories(job)
        until((directory / "ending").exists)
        (directory / "boot").write_text("an earlier one\n")
    ssh.wait(job)
    assert (ssh.outcomes(job), ssh.results(job)["out"]) == (["lost", "succeeded"], "2\n")
    assert not alive(pid)


def test_a_task_over_its_memory_is_ended(ssh):
    hog = "import time; held = bytes(range(256)) * 400_000; time.sleep(600)"
    ssh.wait(job := ssh.submit("--memory=50M", "--", sys.executable, "-c", hog), "failed")
    assert ssh.outcomes(job) == ["out_of_memory"]


def test_a_machine_gets_an_input_once_for_all_tasks_and_drops_it_after_them(ssh):
    (ssh.cwd / "data").write_bytes(os.urandom(3 * 2**20))
    script = f"cmp data {ssh.cwd}/data && stat -c %i ../$(cat ../needs)"
    ssh.wait(job := ssh.sh(script, "--input=data", "--array=1-4", "--require=name=s1"))
    assert len(set(ssh.client.log(job).split())) == 1
    until(lambda: not list(ssh.engine.scratch.glob("*/bundles/*")))


def test_a_machine_with_another_host_key_gets_no_work(ssh):
    known = ssh.engine.folder / "known_hosts"
    right = known.read_text()
    try:
        with outage(ssh):
            until(lambda: not any(node.available for node in ssh.client.nodes()))
            known.write_text(f"{right.split()[0]} {ssh.engine.make_key('other')}")
        job = ssh.sh("true")
        until(lambda: "its host key is not the one in" in ssh.daemon_logs())
        assert not ssh.attempts(job)
    finally:
        known.write_text(right)
    ssh.wait(job)


def test_a_nannys_node_that_refuses_ssh_is_avoided_by_ssh_alone_until_it_answers(ssh_beside_nannies):
    site = ssh_beside_nannies
    with outage(site):
        job = site.sh("true", "--dispatcher=ssh")
        until(lambda: site.daemon_logs().count("cannot be reached by ssh") == 2 and not site.attempts(job))
        until(lambda: "was reported bad" in site.daemon_logs())
        site.wait(site.sh("true"))
    site.wait(job)
    assert site.outcomes(job) == ["succeeded"]


@pytest.mark.root
def test_a_scratch_folder_that_another_user_made_is_not_used(ssh):
    (taken := ssh.engine.scratch / "muster-local-1").mkdir()
    taken.chmod(0o777)
    job = ssh.sh("true", "--retries=0", user="daemon", cwd=ssh.home_of("daemon"))
    assert "belongs to someone else" in ssh.wait(job, "failed").reason
    assert not any(taken.iterdir())


def test_a_scratch_folder_that_is_open_to_others_is_not_used(ssh):
    (own := ssh.engine.scratch / f"muster-local-{os.getuid()}").mkdir(exist_ok=True)
    own.chmod(0o777)
    try:
        assert "is open to others" in ssh.wait(ssh.sh("true", "--retries=0"), "failed").reason
    finally:
        own.chmod(0o700)


@pytest.mark.parametrize("option", ["--nodes=2", "--checkpoint=state", "--stall-after=1m"])
def test_what_it_cannot_honour_is_refused_by_name(ssh, option):
    name = option[2:].partition("=")[0].replace("-", "_")
    assert f"cannot honour {name}" in ssh.muster("submit", option, "--", "true", status=2).stderr
