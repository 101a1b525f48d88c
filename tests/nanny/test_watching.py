"""A task is watched until nothing is left of it."""

import os
import shutil
import signal
import sys
import zlib

import psutil
import pytest

from tests.local_cluster import alive, until

pytestmark = pytest.mark.slow  # they wait for limits to run out


def daemonised(cluster):
    """A child that leaves its session, its parent and its environment, and ignores TERM."""
    child = f"trap '' TERM; echo \\$\\$ > {cluster.cwd}/pid; exec /bin/sleep 1000"
    return f'(setsid env -i /bin/sh -c "{child}" &); until [ -s {cluster.cwd}/pid ]; do sleep 0.02; done'


@pytest.mark.parametrize(
    ("rest", "options", "state", "outcome"),
    [
        ("true", [], "succeeded", "succeeded"),
        ("sleep 1000", ["--time", "1s"], "failed", "timed_out"),
        ("sleep 1000", [], "cancelled", "cancelled"),
    ],
)
def test_no_end_leaves_a_process_behind(cluster, rest, options, state, outcome):
    job = cluster.sh(f"{daemonised(cluster)}; {rest}", *options)
    pid = until(lambda: cluster.read("pid"))
    if state == "cancelled":
        cluster.muster("cancel", job)
    cluster.wait(job, state)
    assert not alive(pid)
    assert cluster.outcomes(job) == [outcome]


def test_term_comes_first_and_what_it_saves_comes_back(cluster):
    job = cluster.sh(f"trap 'echo saved > state; exit 0' TERM; touch {cluster.cwd}/ready; sleep 1000 & wait")
    until((cluster.cwd / "ready").exists)
    cluster.muster("cancel", job)
    cluster.wait(job, "cancelled")
    assert cluster.read(f"muster-{job}/main.0/state") == "saved\n"


def test_a_task_whose_keeper_is_killed_is_cleared_away_and_runs_again(cluster):
    job = cluster.sh(f"[ $MUSTER_ATTEMPT = 2 ] || {{ echo $PPID $$ > {cluster.cwd}/pids; exec sleep 1000; }}")
    keeper, task = until(lambda: cluster.read("pids")).split()
    os.kill(int(keeper), signal.SIGKILL)
    cluster.wait(job)
    assert cluster.outcomes(job) == ["lost", "succeeded"]
    assert not alive(task)


def test_an_end_has_the_cpu_time_and_peak_memory_of_the_whole_tree(cluster):
    work = "import time; held = b'x' * 200_000_000\nwhile time.process_time() < 0.3: pass"
    job = cluster.submit("--", "sh", "-c", '"$0" -c "$1"; "$0" -c "$1"', sys.executable, work)
    (attempt,) = cluster.wait(job).tasks[0].attempts
    assert attempt.cpu_time >= 0.55
    assert 200_000_000 < attempt.peak_memory < 500_000_000


def test_an_idle_task_is_shown_as_stalled_but_not_killed(new_cluster):
    cluster = new_cluster.start(nodes=1, stall_notice="0.5s", nice=7)
    os.mkfifo(cluster.cwd / "fifo")
    job = cluster.sh(f"nice; cat {cluster.cwd}/fifo")
    until(lambda: cluster.client.show(job).stalled)
    assert "1 stalled" in cluster.muster("queue").stdout
    (cluster.cwd / "fifo").write_text("awake\n")
    assert cluster.wait(job).stalled == 0
    assert cluster.client.log(job) == f"{max(7, os.nice(0))}\nawake\n"


def test_stall_after_restarts_a_hung_task_on_another_node_and_names_the_setting(cluster):
    job = cluster.sh("[ $MUSTER_ATTEMPT = 2 ] || sleep 1000", "--stall-after", "1s")
    first, second = cluster.wait(job).tasks[0].attempts
    assert (first.outcome, first.detail) == ("stalled", "used no CPU for 1s (stall_after)")
    assert first.node != second.node


def test_a_parent_that_only_waits_for_busy_children_is_not_stalled(cluster):
    job = cluster.sh("timeout 2.5 sh -c 'while :; do :; done'; true", "--stall-after", "1s")
    cluster.wait(job)
    assert cluster.outcomes(job) == ["succeeded"]


def test_a_task_that_spins_without_checkpoints_is_stalled_by_its_gap(cluster):
    job = cluster.sh("while :; do :; done", "--checkpoint", "state", "--checkpoint-gap", "1s", "--retries", 0)
    assert "checkpoint_gap" in cluster.wait(job, "failed").reason
    assert cluster.outcomes(job) == ["stalled"]


@pytest.mark.parametrize(("options", "attempts"), [([], 1), (["--retries", 2], 3)])
def test_a_programs_own_failure_is_retried_only_on_request(cluster, options, attempts):
    job = cluster.submit(*options, "--", "false")
    cluster.wait(job, "failed")
    assert cluster.outcomes(job) == ["failed"] * attempts


def test_a_task_that_prints_a_gibibyte_leaves_the_head_answering_and_small(new_cluster):
    cluster = new_cluster.start(nodes=1)
    head = psutil.Process(cluster.pid("head"))
    before = peak = head.memory_info().rss
    job = cluster.submit("--to", "out", "--", "sh", "-c", "yes | head -c 1G")
    others = 0
    while not cluster.client.show(job, tasks=0).state.final:
        cluster.muster("run", "--", "true")
        others, peak = others + 1, max(peak, head.memory_info().rss)
    cluster.wait(job)
    assert others > 1
    assert peak - before < 100 * 2**20
    assert (cluster.cwd / f"out/muster-{job}.main.0.out").stat().st_size == 2**30
    assert (cluster.state("head") / "muster.db").stat().st_size < 2**20


def test_a_task_that_stops_its_keeper_still_meets_its_time_limit(cluster):
    job = cluster.sh("kill -STOP $PPID; sleep 1000", "--time", "1s")
    cluster.wait(job, "failed")
    assert cluster.outcomes(job) == ["timed_out"]


def test_a_task_that_writes_nonsense_for_its_status_harms_no_other(cluster):
    forged = b'{"began":true,"progress":{"calls_made":%d}}' % 10**30
    line = b"%08x%s" % (zlib.crc32(forged), forged)
    job = cluster.sh(f"sleep 0.3; echo '{line.decode()}' > ../status; sleep 1")
    cluster.wait(job)
    assert {node.state for node in cluster.client.nodes()} == {"up"}


def test_a_task_whose_directory_is_removed_ends(cluster):
    job = cluster.sh(f"touch {cluster.cwd}/ready; sleep 1000", "--retries", 0)
    until((cluster.cwd / "ready").exists)
    shutil.rmtree(next(cluster.folder.glob(f"nodes/*/attempts/{job}.*")))
    cluster.wait(job, "failed")
