"""The three dispatchers of one cluster."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from controlplane.lab import power
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED, find_machine

WORDCOUNT = Path(__file__).parents[3] / "examples/wordcount"
NODES = {"nanny": {"n1"}, "ssh": {"n1", "n4"}, "slurm": {"n2", "n3"}}


@pytest.fixture
def ada(on):
    return on("ada@n0").check_output


def show(ada, job):
    return json.loads(ada(f"muster show {job} --json"))


def attempts(ada, job):
    return [attempt for task in show(ada, job)["tasks"] for attempt in task["attempts"]]


def test_each_node_is_up_and_belongs_to_its_engine(ada):
    def listed():
        return {
            node["name"]: node["engine"] for node in json.loads(ada("muster nodes --match 'name=*' --json"))
        }

    wait_until(lambda: len(listed()) == 4, "all nodes to take work")
    assert listed() == {"n1": None, "n2": "slurm", "n3": "slurm", "n4": None}


@pytest.mark.parametrize("dispatcher", NODES)
def test_the_word_count_is_the_same_under_each(ada, dispatcher):
    shutil.copytree(WORDCOUNT, SHARED / "wordcount", dirs_exist_ok=True)
    ada(f"cp -r /shared/wordcount {dispatcher}")
    job = ada(f"muster submit {dispatcher}/job.yml --dispatcher {dispatcher}")
    ada(f"muster wait {job} --timeout 2m")
    expected = subprocess.check_output(["sh", "-c", "./map texts/* | ./reduce"], cwd=WORDCOUNT, text=True)
    assert ada(f"cat {dispatcher}/results/counts.txt") == expected.strip()
    assert ada(f"stat -c %U {dispatcher}/results/counts.txt") == "ada"
    assert {attempt["node"] for attempt in attempts(ada, job)} <= NODES[dispatcher]


def test_a_machine_with_only_sshd_runs_a_task_as_its_user(ada):
    script = "'id -un; uname -n; command -v python3 || echo no Python'"
    assert ada(f"muster run --dispatcher ssh --require name=n4 -- sh -c {script}") == "ada\nn4\nno Python"


def test_a_user_who_has_another_uid_on_a_machine_gets_nothing_run_there(on):
    refused = on("bo@n0").run("muster run --dispatcher ssh --require name=n4 --retries 0 -- true")
    assert refused.rc
    assert "user bo has uid 3002, and 2002 on the head" in refused.stderr


def test_the_keys_are_on_the_state_volume_and_closed_to_users(on):
    key = "/var/lib/muster/munge/munge.key"
    assert len({on(name).file(key).sha256sum for name in ("n0", "n2", "n3")}) == 1
    for name, path in (("n0", key), ("n2", key), ("n0", "/var/lib/muster/ssh/key")):
        assert "Permission denied" in on(f"ada@{name}").run(f"cat {path}").stderr


def test_a_drain_holds_in_slurm_too(ada):
    ada("muster drain n2 --reason 'new disk'")
    wait_until(
        lambda: ada("sinfo -hN -n n2 -o '%T %E'") == "drained muster: new disk", "the drain to reach Slurm"
    )
    assert ada("srun uname -n") == "n3"
    ada("muster resume n2")
    assert ada("srun -w n2 uname -n") == "n2"


@pytest.mark.parametrize(("dispatcher", "node"), [("ssh", "n4"), ("slurm", "n3")])
def test_a_task_runs_again_after_a_power_cut_once_its_machine_is_back(ada, dispatcher, node):
    script = "'echo began; [ $MUSTER_ATTEMPT = 2 ] || sleep 600'"
    job = ada(f"muster submit --dispatcher {dispatcher} --require name={node} -- sh -c {script}")
    wait_until(lambda: "began" in ada(f"muster logs {job}"), "the task to begin")
    power.power_off(machine := find_machine(node))
    if dispatcher == "slurm":
        # A container keeps its host's uptime, so Slurm sees no reboot, and misses no job under 20 s old.
        wait_until(lambda: ada("squeue -h -o %M") > "0:21", "the job to age", 60)
    assert [attempt["outcome"] for attempt in attempts(ada, job)] == [None]
    power.power_on(machine)
    power.wait_for_boot(machine)
    ada(f"muster wait {job} --timeout 1m")
    assert [attempt["outcome"] for attempt in attempts(ada, job)] == ["lost", "succeeded"]
