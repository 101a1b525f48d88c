"""The commands about nodes, on a real local cluster."""

import json
import os
import signal
import time

import pytest

from controlplane.cli.nodes import node_names
from controlplane.model.errors import BadInput, MusterError
from tests.local_cluster import alive, until


def matching(cluster, *criteria):
    return [node["name"] for node in cluster.json("nodes", *(f"--match={text}" for text in criteria))]


def test_nodes_are_listed_with_their_facts_and_selected_by_criteria(new_cluster):
    closed = (time.gmtime().tm_hour + 12) % 24
    workers = [
        {"worker_id": 10, "slots": 1, "labels": {"use": "batch"}},
        {
            "worker_id": 2,
            "slots": 3,
            "labels": {"use": "batch", "project": "atlas"},
            "comment": "by the door",
        },
        {"worker_id": 3, "slots": 1, "labels": {"use": "batch"}, "hours": f"{closed}:00-{closed}:30"},
    ]
    (new_cluster.cwd / "workers.json").write_text(json.dumps({"workers": workers}))
    cluster = new_cluster.start("--config", "workers.json", time_zone="UTC")

    listed = cluster.json("nodes")
    assert [(node["name"], node["slots"], node["busy"]) for node in listed] == [
        ("n2", 3, 0),
        ("n3", 1, 0),
        ("n10", 1, 0),
    ]
    assert len({node["port"] for node in listed} - {0}) == 3
    assert "facts" not in listed[0]
    facts = cluster.json("nodes", "--info")[0]["facts"]
    assert (facts["release"], facts["cpus"]) == (os.uname().release, len(os.sched_getaffinity(0)))
    table = cluster.muster("nodes", "--info").stdout
    assert "by the door" in table
    assert f"works {closed}:00-{closed}:30" in table

    assert matching(cluster, "use=batch", "sysname=Lin*", "memory>=1M") == ["n2", "n10"]
    assert matching(cluster, "comment=*door", "project!=cms") == ["n2"]
    assert "is not a criterion" in cluster.muster("nodes", "--match", "cpus>1", status=2).stderr


def test_the_blacklist_and_drains_survive_a_killed_head_and_a_new_port(new_cluster):
    cluster = new_cluster.start(nodes=3, slots=1)
    old, before = cluster.node("n1"), time.time()
    cluster.muster("drain", "n[2-3]", "--reason", "new disks")
    cluster.muster("drain", "n2", "--reason", "new image", "--owner", "rollout")
    cluster.muster("blacklist", "add", f"{old.host}:{old.port}", "--comment", "smells of smoke")
    cluster.signal("head")
    cluster.signal("n1")
    cluster.revive()

    assert cluster.node("n1").port != old.port
    (ban,) = cluster.json("blacklist", "list")
    assert (ban["node"], ban["comment"]) == ("n1", "smells of smoke")
    assert before < ban["at"] < time.time()
    job = cluster.sh("true")
    assert "(2 drained, 1 blacklisted)" in cluster.client.why(job)

    assert "n2 is still drained by rollout: new image" in cluster.muster("resume", "n2,n3").stderr
    assert cluster.wait(job).tasks[0].attempts[0].node == "n3"
    assert "n2 is not on the blacklist" in cluster.muster("blacklist", "remove", "n1,n2", status=1).stderr
    assert cluster.node("n1").blacklisted
    cluster.muster("blacklist", "remove", "n1")
    assert matching(cluster, "name=*") == ["n1", "n3"]


def test_a_report_removes_only_a_node_that_fails_the_probe(new_cluster):
    # So slow a heartbeat that silence alone changes nothing here.
    cluster = new_cluster.start(nodes=1, heartbeat="100s", lease="200s")
    assert "stays in service" in cluster.muster("report-bad", "n1", "--reason", "I dislike it").stdout
    assert cluster.node("n1").available
    cluster.signal("n1", signal.SIGSTOP)
    assert "did not answer" in cluster.muster("report-bad", "n1", "--reason", "timed out").stdout
    assert cluster.node("n1").state == "suspect"
    assert "timed out" in cluster.node("n1").trouble


def test_a_silent_node_is_suspect_then_lost_and_rejoins_by_itself(new_cluster):
    cluster = new_cluster.start(nodes=1, heartbeat="0.2s", lease="1.5s")
    cluster.signal("n1", signal.SIGSTOP)
    until(lambda: cluster.node("n1").state == "suspect")
    job = cluster.sh("true")
    until(lambda: cluster.node("n1").state == "lost")
    assert cluster.attempts(job) == []
    cluster.signal("n1", signal.SIGCONT)
    cluster.wait(job)


def test_a_nanny_that_leaves_finishes_its_task_takes_no_other_and_can_be_forgotten(new_cluster):
    cluster = new_cluster.start(nodes=2, slots=2)
    nanny, on_n1 = cluster.pid("n1"), ("--require", "name=n1")
    running = cluster.sh(f"until [ -e {cluster.cwd}/go ]; do sleep 0.05; done", *on_n1)
    until(lambda: cluster.node("n1").busy)
    cluster.muster("leave", "n1")
    refused = cluster.sh("true", *on_n1)
    assert cluster.node("n1").state == "leaving"
    (cluster.cwd / "go").touch()
    cluster.muster("leave", "n1", "--wait")
    until(lambda: not alive(nanny))
    assert (cluster.outcomes(running), cluster.outcomes(refused)) == (["succeeded"], [])

    with pytest.raises(MusterError, match="n2 is up"):
        cluster.client.forget(["n1", "n2"])
    assert cluster.node("n1").state == "left"
    cluster.muster("forget", "n1")
    assert [node.name for node in cluster.client.nodes()] == ["n2"]


def test_a_misspelt_node_changes_nothing(cluster):
    assert "there is no node 'n22'" in cluster.muster("drain", "n1,n22", "--reason", "x", status=2).stderr
    assert cluster.node("n1").available


@pytest.mark.root
def test_users_may_look_and_report_but_only_admins_act(cluster):
    for command in (
        "drain n1 --reason x",
        "resume n1",
        "blacklist add n1 --comment x",
        "blacklist remove n1",
        "leave n1",
        "forget n1",
        "extend 1 1h",
    ):
        assert "that is for admins" in cluster.muster(*command.split(), user="nobody", status=1).stderr
    cluster.muster("report-bad", "n1", "--reason", "slow", user="nobody")
    assert [node["available"] for node in cluster.json("nodes", user="nobody")] == [True, True]


@pytest.mark.root
def test_the_setting_admins_makes_one(new_cluster):
    cluster = new_cluster.start(nodes=1, admins="nobody")
    cluster.muster("blacklist", "add", "n1", "--comment", "fan", user="nobody")
    assert cluster.client.blacklist()[0].by == "nobody"


@pytest.mark.parametrize(
    ("typed", "names"),
    [("n[1-3,7]", ["n1", "n2", "n3", "n7"]), ("n[09-10]", ["n09", "n10"]), ("a, b:80", ["a", "b:80"])],
)
def test_sets_of_nodes_are_counted_out(typed, names):
    assert node_names(typed) == names


@pytest.mark.parametrize("typed", [",", "n[3-1]", "n[1-", "n[1-99999999]", "r[1-999]n[1-999]"])
def test_a_bad_or_huge_set_of_nodes_is_refused(typed):
    with pytest.raises(BadInput):
        node_names(typed)
