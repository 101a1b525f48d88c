"""One task on several nodes. Real MPI needs real hosts, and is in the `faults` scenario."""

import pytest

from tests.local_cluster import alive, until

OTHER = "${MUSTER_NODES#*,}"


def test_the_first_node_runs_commands_on_the_other_through_the_nannies(cluster):
    (cluster.cwd / "data").write_text("input\n")
    script = f"echo $MUSTER_NODE; $MUSTER_RSH -x {OTHER} 'echo $MUSTER_NODE; cat data; exit 3'; echo $?"
    done = cluster.muster("run", "--nodes", 2, "--input", "data", "--", "sh", "-c", script)
    first, other, *rest = done.stdout.split()
    assert ({first, other}, rest) == ({"n1", "n2"}, ["input", "3"])


def test_a_node_outside_the_task_is_refused(cluster):
    done = cluster.muster("run", "--nodes", 2, "--", "sh", "-c", "$MUSTER_RSH n9 true", status=255)
    assert "n9 is not among the other nodes" in done.stderr


def test_it_gets_all_its_nodes_at_once_or_none(cluster):
    blocker = cluster.submit("--slots", 2, "--", "sleep", 1000)
    job = cluster.submit("--nodes", 2, "--", "true")
    assert (cluster.client.show(job).state, sum(node.busy for node in cluster.client.nodes())) == (
        "waiting",
        2,
    )
    cluster.client.cancel(blocker)
    assert set(cluster.wait(job).tasks[0].attempts[0].nodes) == {"n1", "n2"}


def test_files_made_on_another_node_are_named_and_kept_there(cluster):
    job = cluster.sh(f"$MUSTER_RSH {OTHER} touch rank1.dat", "--nodes", 2)
    assert "it also made rank1.dat" in cluster.wait(job).tasks[0].notes[0]


def ranks(cluster):
    rank = f"echo $$ >> {cluster.cwd}/pids; until [ -e {cluster.cwd}/go ]; do sleep 0.05; done"
    return f"$MUSTER_RSH {OTHER} '{rank}' & {rank}; wait $!"


def pids(cluster, count):
    return until(lambda: len(found := cluster.read("pids").split()) >= count and found)


@pytest.mark.parametrize("lost", [0, 1])
def test_when_either_node_is_lost_all_parts_are_reaped_and_it_restarts_as_one(new_cluster, lost):
    cluster = new_cluster.start(nodes=3, heartbeat="0.25s", lease="1.5s")
    job = cluster.sh(ranks(cluster), "--nodes", 2)
    first = pids(cluster, 2)
    cluster.muster("local", "kill", cluster.attempts(job)[0].nodes[lost])
    pids(cluster, 3)
    assert not any(map(alive, first))
    (cluster.cwd / "go").touch()
    cluster.wait(job)
    assert cluster.outcomes(job) == ["lost", "succeeded"]


def test_it_outlives_the_head_and_both_nannies(new_cluster):
    cluster = new_cluster.start()
    job = cluster.sh(ranks(cluster), "--nodes", 2)
    pids(cluster, 2)
    for daemon in ("head", "n1", "n2"):
        cluster.signal(daemon)
    (cluster.cwd / "go").touch()
    cluster.revive()
    cluster.wait(job)
    assert (cluster.outcomes(job), len(pids(cluster, 2))) == (["succeeded"], 2)
