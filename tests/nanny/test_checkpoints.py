"""A long task resumes from what the head holds of it."""

import json
import os
import sys

import pytest

from tests.local_cluster import until

SHORT_LEASE = {"heartbeat": "0.25s", "lease": "1.5s"}
# Takes a step whenever the test allows one: it adds to a log, and then replaces its state.
STEPPER = """
state=$(cat state 2>/dev/null || echo 0)
echo "$MUSTER_NODE $state $(cat log 2>/dev/null | wc -l)" >> $TEST/starts
[ ! -e $TEST/bad$state ] || exit 1
until [ -e $TEST/finish ]; do
    if [ -e $TEST/step$((state + 1)) ]; then
        state=$((state + 1)); echo $state >> log; echo $state > new; mv new state
    fi
    sleep 0.02
done
"""


def submit(cluster, script=STEPPER, *options):
    checkpoint = ["--checkpoint", "state", "--checkpoint", "lo*", "--checkpoint-settle", "0.1s"]
    return cluster.sh(script, *checkpoint, "--env", f"TEST={cluster.cwd}", "--to", "out", *options)


def held(cluster, job):
    return cluster.state("head") / f"spool/checkpoints/{job}/main.0"


def generations(cluster, job):
    return sorted(int(path.stem) for path in held(cluster, job).glob("*.json"))


def step(cluster, job, number):
    (cluster.cwd / f"step{number}").touch()
    until(lambda: number in generations(cluster, job))


def starts(cluster, count):
    return until(
        lambda: (
            len(lines := cluster.read("starts").splitlines()) >= count and [line.split() for line in lines]
        )
    )


def test_a_lost_task_resumes_elsewhere_from_the_newest_of_a_few_generations(new_cluster):
    cluster = new_cluster.start(checkpoint_generations=2, **SHORT_LEASE)
    job = submit(cluster)
    for number in (1, 2, 3):
        step(cluster, job, number)
    until(lambda: generations(cluster, job) == [2, 3])
    cluster.muster("local", "kill", first := cluster.attempts(job)[0].node)
    node, state, logged = starts(cluster, 2)[1]
    assert (node != first, state, logged) == (True, "3", "3")
    (cluster.cwd / "finish").touch()
    cluster.wait(job)
    assert (cluster.read("out/state"), cluster.read("out/log")) == ("3\n", "1\n2\n3\n")
    assert "from checkpoint 3" in cluster.muster("show", job).stdout
    until(lambda: not held(cluster, job).exists())


@pytest.mark.parametrize("fault", ["the program refuses it", "the head's disk has damaged it"])
def test_when_the_newest_checkpoint_fails_at_once_the_one_before_is_used(new_cluster, fault):
    cluster = new_cluster.start(**SHORT_LEASE)
    job = submit(cluster)
    step(cluster, job, 1)
    step(cluster, job, 2)
    if "program" in fault:
        (cluster.cwd / "bad2").touch()
    else:
        next(path for path in held(cluster, job).iterdir() if path.read_text() == "2\n").write_text("9\n")
    cluster.muster("local", "kill", cluster.attempts(job)[0].node)
    (cluster.cwd / "finish").touch()
    cluster.wait(job)
    assert cluster.outcomes(job) == ["lost", "failed", "succeeded"]
    assert cluster.read("out/state") == "1\n"


def test_a_drain_moves_a_task_at_its_next_checkpoint_and_costs_it_no_retry(new_cluster):
    cluster = new_cluster.start()
    job = submit(cluster, STEPPER, "--retries", 0)
    ((first, _, _),) = starts(cluster, 1)
    cluster.muster("drain", first, "--reason", "new fans", "--move")
    step(cluster, job, 1)
    node, state, _ = starts(cluster, 2)[1]
    assert (node != first, state) == (True, "1")
    assert cluster.outcomes(job) == ["moved", None]


def test_a_growing_trajectory_sends_only_its_new_bytes(cluster):
    job = submit(cluster, STEPPER.replace("echo $state >> log", "head -c 3000000 /dev/urandom >> log"))
    step(cluster, job, 1)
    before = {path.name: path.stat().st_mtime_ns for path in held(cluster, job).iterdir()}
    step(cluster, job, 2)
    sent = [path for path in held(cluster, job).iterdir() if before.get(path.name) != path.stat().st_mtime_ns]
    assert 3_000_000 < sum(path.stat().st_size for path in sent) < 3_010_000


def test_a_file_that_is_still_being_written_is_not_taken(cluster):
    script = """exec 3> state; printf half >&3; touch $TEST/half
        until [ -e $TEST/finish ]; do sleep 0.02; done; printf whole >&3; exec 3>&-; sleep 1000"""
    job = submit(cluster, script)
    until((cluster.cwd / "half").exists)
    # Another task's checkpoint, begun later, shows that there has been time enough.
    step(cluster, submit(cluster), 1)
    assert generations(cluster, job) == []
    (cluster.cwd / "finish").touch()
    until(lambda: generations(cluster, job))
    assert b"halfwhole" in {path.read_bytes() for path in held(cluster, job).iterdir()}


def test_the_set_is_of_one_moment_though_its_logs_keep_growing(cluster):
    program = """
import os
first, second = (os.open(name, os.O_WRONLY | os.O_CREAT) for name in ("log1", "log2"))
os.write(first, bytes(20_000_000))
open("state", "w").close()
while True:
    os.write(first, b"x"); os.write(second, b"x")
"""
    job = submit(cluster, f"exec {sys.executable} -c '{program}'")
    until(lambda: generations(cluster, job))
    files = json.loads((held(cluster, job) / "1.json").read_text())["files"]
    sizes = {file["path"]: sum(size for _, size in file.get("chunks", ())) for file in files}
    assert sizes["log2"] > 0
    assert sizes["log1"] - 20_000_000 - sizes["log2"] in (0, 1)


def test_the_budget_costs_old_generations_first_and_a_refusal_is_shown(new_cluster):
    cluster = new_cluster.start(nodes=1, checkpoint_budget="1M")
    job = submit(
        cluster, STEPPER.replace("echo $state >> log", "head -c $(cat $TEST/size) /dev/urandom > log")
    )
    (cluster.cwd / "size").write_text("600000")
    step(cluster, job, 1)
    step(cluster, job, 2)
    until(lambda: generations(cluster, job) == [2])
    (cluster.cwd / "size").write_text("2000000")
    (cluster.cwd / "step3").touch()
    assert "checkpoint_budget of 1M" in until(lambda: cluster.attempts(job)[0].detail)
    assert generations(cluster, job) == [2]
    assert sum(map(os.path.getsize, held(cluster, job).iterdir())) < 2**20


def test_a_task_in_place_is_retried_once_it_has_a_checkpoint(new_cluster):
    cluster = new_cluster.start(**SHORT_LEASE)
    job = cluster.sh(STEPPER, "--in-place", "--checkpoint", "state", "--env", f"TEST={cluster.cwd}")
    (cluster.cwd / "step1").touch()
    until(lambda: cluster.attempts(job) and cluster.attempts(job)[0].checkpointed_at)
    cluster.muster("local", "kill", cluster.attempts(job)[0].node)
    assert starts(cluster, 2)[1][1] == "1"
    assert generations(cluster, job) == []


def test_a_finished_jobs_checkpoint_gives_way_to_a_running_ones(new_cluster):
    cluster = new_cluster.start(nodes=1, checkpoint_budget="1M")
    script = STEPPER.replace("echo $state >> log", "head -c 700000 /dev/urandom > log")
    step(cluster, cancelled := submit(cluster, script), 1)
    cluster.muster("cancel", cancelled)
    step(cluster, submit(cluster, script), 1)
    assert generations(cluster, cancelled) == []


def test_a_checkpoint_that_never_appears_is_pointed_out(new_cluster):
    cluster = new_cluster.start(nodes=1, stall_notice="0.5s")
    job = cluster.submit("--checkpoint", "typo.cpt", "--", "sleep", 1000)
    assert "no settled typo.cpt yet" in until(lambda: cluster.attempts(job)[0].detail)
