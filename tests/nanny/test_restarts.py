"""Promises 1 to 3, with real kills."""

import signal
import subprocess

import psutil
import pytest

from tests.local_cluster import alive, until

SHORT_LEASE = {"heartbeat": "0.25s", "lease": "1.5s"}


def waiter(cluster, then="true"):
    """Notes each start with its pid, and waits for `go`."""
    return f"echo $$ >> {cluster.cwd}/starts; until [ -e {cluster.cwd}/go ]; do sleep 0.05; done; {then}"


def starts(cluster, count):
    return until(lambda: (pids := cluster.read("starts").split()) and len(pids) >= count and pids)


def frozen(pid):
    return psutil.Process(int(pid)).status() == psutil.STATUS_STOPPED


@pytest.mark.parametrize("daemon", ["head", "n1"])
def test_a_task_that_ends_while_a_daemon_is_dead_is_still_collected(new_cluster, daemon):
    cluster = new_cluster.start(nodes=1)
    job = cluster.sh(waiter(cluster, "echo log; echo result > file; exit 5"), "--to", "out")
    (pid,) = starts(cluster, 1)
    cluster.signal(daemon)
    (cluster.cwd / "go").touch()
    until(lambda: not alive(pid))
    cluster.revive()
    (attempt,) = cluster.wait(job, "failed").tasks[0].attempts
    assert (attempt.exit_code, cluster.client.log(job), cluster.read("out/file")) == (5, "log\n", "result\n")


def test_an_adopted_task_can_be_cancelled(new_cluster):
    cluster = new_cluster.start(nodes=1)
    job = cluster.sh(waiter(cluster))
    (pid,) = starts(cluster, 1)
    cluster.signal("n1")
    cluster.client.cancel(job)
    cluster.revive()
    cluster.wait(job, "cancelled")
    assert not alive(pid)


def test_killing_daemons_in_mid_stream_costs_no_task_and_runs_none_twice(new_cluster):
    cluster = new_cluster.start()
    script = f"echo $MUSTER_INDEX >> {cluster.cwd}/starts; echo > r$MUSTER_INDEX"
    job = cluster.sh(script, "--array", "1-300", "--retries", 0, "--to", "out")
    for number, daemon in enumerate(["head", "n1", "head", "n2"], 1):
        starts(cluster, 50 * number)
        cluster.signal(daemon)
        cluster.revive()
    cluster.wait(job)
    assert sorted(map(int, starts(cluster, 300))) == list(range(1, 301))
    assert {path.name for path in (cluster.cwd / "out").iterdir()} == {f"r{index}" for index in range(1, 301)}


def test_run_outlasts_a_restart_of_the_head_and_repeats_no_output(new_cluster):
    cluster = new_cluster.start(nodes=1)
    command = cluster.command("run", "--", "sh", "-c", f"echo before; {waiter(cluster, 'echo after')}")
    with subprocess.Popen(command, env=cluster.env, cwd=cluster.cwd, stdout=subprocess.PIPE) as run:
        assert run.stdout.readline() == b"before\n"
        cluster.signal("head")
        (cluster.cwd / "go").touch()
        cluster.revive()
        assert run.stdout.read() == b"after\n"
    assert run.returncode == 0


def test_in_a_long_outage_restartable_tasks_freeze_and_thaw_and_the_others_run_on(new_cluster):
    cluster = new_cluster.start(nodes=1, **SHORT_LEASE)
    restartable = cluster.sh(waiter(cluster), "--time", "1h")
    starts(cluster, 1)
    in_place = cluster.sh(waiter(cluster), "--in-place")
    first, second = starts(cluster, 2)
    cluster.signal("head")
    until(lambda: frozen(first))
    (cluster.cwd / "go").touch()
    until(lambda: not alive(second))
    assert frozen(first)
    cluster.revive()
    for job in (restartable, in_place):
        cluster.wait(job)
        assert cluster.outcomes(job) == ["succeeded"]


def test_time_spent_frozen_counts_toward_no_limit(new_cluster):
    cluster = new_cluster.start(nodes=1, **SHORT_LEASE)
    limited = cluster.sh(waiter(cluster), "--time", "6s")
    (pid,) = starts(cluster, 1)
    cluster.wait(cluster.submit("--", "true"))
    clock = cluster.sh(f"echo $$ >> {cluster.cwd}/starts; exec sleep 7", "--retries", 0)
    _, sleeper = starts(cluster, 2)
    cluster.signal("head")
    until(lambda: not alive(sleeper))
    assert frozen(pid)
    (cluster.cwd / "go").touch()
    cluster.revive()
    cluster.wait(clock)
    cluster.wait(limited)


def test_tasks_run_on_through_a_planned_stop_and_the_next_head_waits_out_that_lease(new_cluster):
    cluster = new_cluster.start(**SHORT_LEASE)
    job = cluster.sh(f"echo $$ >> {cluster.cwd}/starts; exec sleep 4", "--require", "name=n1")
    slow = cluster.sh(waiter(cluster), "--require", "name=n2")
    pids = starts(cluster, 2)
    cluster.signal("head", signal.SIGTERM)
    until(lambda: not all(map(alive, pids)))
    cluster.signal("n2", signal.SIGSTOP)
    head = subprocess.Popen(cluster.command("head", "--config", cluster.folder / "settings/head.json"))
    until(lambda: cluster.muster("queue", status=None).returncode == 0)
    cluster.wait(job)
    # Longer than the lease and its margin.
    cluster.muster("run", "--", "sleep", 3)
    assert (cluster.node("n2").state, cluster.outcomes(slow)) == ("suspect", [None])
    head.terminate()
    head.wait()


def test_a_task_freezes_without_its_nanny_and_never_runs_beside_its_replacement(new_cluster):
    cluster = new_cluster.start(slots=1, **SHORT_LEASE)
    beat = f"echo $MUSTER_ATTEMPT >> {cluster.cwd}/beats"
    script = f"echo $$ >> {cluster.cwd}/starts; until [ -e {cluster.cwd}/go ]; do {beat}; sleep 0.02; done"
    job = cluster.sh(f"{script}; echo $MUSTER_ATTEMPT > result", "--to", "out")
    (first,) = starts(cluster, 1)
    cluster.signal(cluster.attempts(job)[0].node)
    starts(cluster, 2)
    assert frozen(first)
    cluster.revive()
    until(lambda: not alive(first))
    (cluster.cwd / "go").touch()
    cluster.wait(job)
    beats = cluster.read("beats").split()
    assert beats == sorted(beats)
    assert cluster.outcomes(job) == ["lost", "succeeded"]
    assert [path.read_text() for path in (cluster.cwd / "out").iterdir()] == ["2\n"]


def test_the_late_result_of_a_replaced_attempt_is_refused(new_cluster):
    cluster = new_cluster.start(slots=1, **SHORT_LEASE)
    script = (
        f"echo $$ >> {cluster.cwd}/starts; until [ -e {cluster.cwd}/go$MUSTER_ATTEMPT ]; do sleep 0.02; done"
    )
    job = cluster.sh(f"{script}; echo $MUSTER_ATTEMPT | tee result", "--to", "out")
    (first,) = starts(cluster, 1)
    node = cluster.attempts(job)[0].node
    cluster.signal(node, signal.SIGSTOP)
    (cluster.cwd / "go1").touch()
    until(lambda: not alive(first))
    starts(cluster, 2)
    cluster.signal(node, signal.SIGCONT)
    until(lambda: not list((cluster.state(node) / "attempts").iterdir()))
    assert cluster.client.show(job).state == "running"
    assert not list((cluster.state(node) / "kept").iterdir())
    (cluster.cwd / "go2").touch()
    cluster.wait(job)
    assert {path.read_text() for path in (cluster.cwd / "out").iterdir()} == {"2\n"}


@pytest.mark.parametrize("options", [[], ["--in-place"]])
def test_a_task_that_was_given_up_but_not_replaced_goes_on_when_its_node_is_back(new_cluster, options):
    cluster = new_cluster.start(nodes=1, **SHORT_LEASE)
    job = cluster.sh(waiter(cluster), *options)
    starts(cluster, 1)
    cluster.signal("n1")
    until(lambda: cluster.outcomes(job) == ["lost"])
    if options:
        assert "may still be running on n1" in cluster.muster("retry", job, status=1).stderr
    cluster.signal("head")
    cluster.revive()
    until(lambda: cluster.outcomes(job) == [None])
    (cluster.cwd / "go").touch()
    cluster.wait(job)
    assert len(starts(cluster, 1)) == 1


def test_after_a_power_cut_a_task_runs_elsewhere_unless_it_ran_in_place(new_cluster):
    cluster = new_cluster.start(**SHORT_LEASE)
    cluster.muster("drain", "n2", "--reason", "so that both start on n1")
    jobs = [cluster.sh(waiter(cluster)), cluster.sh(waiter(cluster), "--in-place")]
    pids = starts(cluster, 2)
    cluster.muster("resume", "n2")
    cluster.muster("local", "kill", "n1")
    assert not any(map(alive, pids))
    assert not cluster.state("n1").exists()
    (cluster.cwd / "go").touch()
    cluster.wait(jobs[0])
    cluster.wait(jobs[1], "failed")
    assert [cluster.outcomes(job) for job in jobs] == [["lost", "succeeded"], ["lost"]]


def test_a_node_that_comes_back_empty_does_not_run_a_task_a_second_time(new_cluster):
    cluster = new_cluster.start(nodes=1)
    job = cluster.sh(waiter(cluster), "--retries", 0)
    starts(cluster, 1)
    cluster.muster("local", "kill", "n1")
    cluster.revive()
    assert "n1 restarted" in cluster.wait(job, "failed").reason
    assert len(starts(cluster, 1)) == 1


def test_a_task_dies_with_its_keeper_when_there_is_no_nanny_to_clear_it_away(new_cluster):
    cluster = new_cluster.start(nodes=1)
    cluster.sh(f"sleep 1000 & echo $PPID $$ $! > {cluster.cwd}/starts; wait")
    keeper, *task = starts(cluster, 3)
    cluster.signal("n1")
    psutil.Process(int(keeper)).kill()
    until(lambda: not any(map(alive, task)))


def test_a_node_that_can_no_longer_write_gives_its_tasks_up_and_is_drained(new_cluster):
    cluster = new_cluster.start(health_every="0.2s", **SHORT_LEASE)
    job = cluster.sh(waiter(cluster))
    starts(cluster, 1)
    nanny = psutil.Process(cluster.pid(node := cluster.attempts(job)[0].node))
    nanny.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
    starts(cluster, 2)
    until(lambda: [drain.owner for drain in cluster.node(node).drains] == ["health:disk"])
    (cluster.cwd / "go").touch()
    cluster.wait(job)


def test_a_task_that_goes_on_while_its_loss_is_being_delivered_still_delivers_its_results(new_cluster):
    cluster = new_cluster.start(nodes=1, **SHORT_LEASE)
    cluster.muster("run", "--", "touch", "starts-a-courier")
    (courier,) = psutil.Process(cluster.pid("head")).children()
    job = cluster.sh(f"echo early; {waiter(cluster, 'echo result > file')}", "--retries", 0, "--to", "out")
    until(lambda: cluster.client.log(job))
    courier.suspend()
    cluster.signal("n1")
    until(lambda: cluster.outcomes(job) == ["lost"])
    cluster.revive()
    until(lambda: cluster.outcomes(job) == [None])
    courier.resume()
    until(lambda: cluster.read(f"out/muster-{job}.main.0.out"))
    (cluster.cwd / "go").touch()
    cluster.wait(job)
    assert cluster.read("out/file") == "result\n"
