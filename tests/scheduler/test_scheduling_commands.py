"""Scheduling as users meet it, on a real local cluster."""

import json

from tests.local_cluster import until


def test_a_task_sees_its_own_gpus_and_as_many_threads_as_slots(new_cluster):
    workers = [{"worker_id": 1, "slots": 4, "gpus": ["0", "1", "GPU-c0ffee"]}, {"worker_id": 2, "slots": 3}]
    (new_cluster.cwd / "workers.json").write_text(json.dumps({"workers": workers}))
    cluster = new_cluster.start("--config", "workers.json")
    say = 'echo "$MUSTER_NODE [${CUDA_VISIBLE_DEVICES-unset}] $OMP_NUM_THREADS"'

    plain = cluster.sh(say, "--slots", 3, env={"CUDA_VISIBLE_DEVICES": "7", "OMP_NUM_THREADS": "64"})
    first = cluster.sh(f"{say}; sleep 600", "--gpus", 2)
    second = cluster.sh(say, "--gpus", 1, "--slots", 2)
    said = [until(lambda job=job: cluster.client.log(job)) for job in (plain, first, second)]
    assert said == ["n2 [] 3\n", "n1 [0,1] 1\n", "n1 [GPU-c0ffee] 2\n"]


def test_settings_limit_time_and_an_admin_extends_a_running_job(new_cluster):
    cluster = new_cluster.start(nodes=1, default_time="3s", max_time="1h")
    refusal = cluster.muster("submit", "--time", "2h", "--", "true", status=2).stderr
    assert "asks for 2h, and max_time here is 1h" in refusal

    extended = cluster.sh(f"echo begun; until [ -e {cluster.cwd}/go ]; do sleep 0.05; done")
    until(lambda: cluster.client.log(extended))
    cluster.client.extend(extended, 3600)
    cluster.muster("extend", extended, "1h")
    # It began later with the same limit, so its end shows that the first has outlived that.
    limited = cluster.sh("sleep 600")
    cluster.wait(limited, "failed")
    (cluster.cwd / "go").touch()
    assert cluster.wait(extended).time == 7203
    assert cluster.outcomes(limited) == ["timed_out"]


def test_a_job_that_no_node_could_run_says_so_at_submission_and_when_asked(cluster):
    done = cluster.muster("submit", "--require", "cpus>=4096", "--", "true")
    job, reason = int(done.stdout), "needs cpus>=4096: 0 of 2 nodes have that"
    assert done.stderr == f"muster: no known node can run job {job}, so it waits: it {reason}\n"
    assert cluster.muster("why", job).stdout == f"Job {job} {reason}.\n"


def test_a_failed_dependency_fails_its_dependants_with_that_reason(cluster):
    first = cluster.sh("exit 1")
    second = cluster.sh("true", "--after", first)
    assert cluster.wait(second, "failed").reason == f"job {first}, which it comes after, failed"


def test_a_broken_node_is_quarantined_and_a_bad_job_blames_none(new_cluster):
    cluster = new_cluster.start(nodes=2, slots=1)
    cluster.wait(cluster.sh("exit 1", "--array", "1-6", "--retries", 1), "failed")
    assert all(node.available for node in cluster.client.nodes())

    job = cluster.sh('[ "$MUSTER_NODE" != n1 ]', "--array", "1-12", "--retries", 1)
    cluster.wait(job)
    assert [node.available for node in cluster.client.nodes()] == [False, True]
    assert f"of job {job} (failed here, succeeded on n2)" in cluster.muster("nodes").stdout
    cluster.muster("resume", "n1")
    assert cluster.node("n1").available
