"""`muster local`."""

import pytest

from tests.local_cluster import Cluster, alive, until


def test_start_again_keeps_state_and_settings_and_starts_only_what_is_missing(new_cluster):
    cluster = new_cluster.start(nodes=2, slots=3, max_time="1h")
    job = cluster.submit("--", "true")
    before = cluster.json("local", "status")
    cluster.wait(job)
    cluster.muster("local", "kill", "n2")
    assert cluster.json("local", "status")["nodes"] == [before["nodes"][0], {"name": "n2", "pid": None}]
    cluster.muster("local", "start")
    after = cluster.json("local", "status")
    assert (after["head"], after["nodes"][0]) == (before["head"], before["nodes"][0])
    assert [(node["name"], node["state"], node["slots"]) for node in cluster.json("nodes")] == [
        ("n1", "up", 3),
        ("n2", "up", 3),
    ]
    assert "max_time" in cluster.muster("submit", "--time", "2h", "--", "true", status=2).stderr


def test_stop_leaves_no_process_and_the_next_start_runs_the_task_again(new_cluster):
    cluster = new_cluster.start(nodes=1)
    job = cluster.sh(f"[ $MUSTER_ATTEMPT = 2 ] || {{ echo $$ $PPID > {cluster.cwd}/pids; exec sleep 1000; }}")
    pids = [*until(lambda: cluster.read("pids")).split(), cluster.pid("head"), cluster.pid("n1")]
    cluster.muster("local", "stop")
    assert not any(map(alive, pids))
    cluster.revive()
    cluster.wait(job)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("polcy=pack", "did you mean policy?"),
        ("policy=least-laoded", "did you mean least-loaded?"),
        ("lease=10", "give a number and a unit"),
        ("lease=6s", "at least twice heartbeat"),
        ("lease", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named_and_starts_nothing(new_cluster, setting, message):
    assert message in new_cluster.muster("local", "start", "--set", setting, status=2).stderr
    assert not new_cluster.folder.exists()


def test_it_works_in_a_folder_too_deep_for_a_socket_and_with_spaces(new_cluster):
    (deep := new_cluster.cwd / ("a long name " * 12).strip()).mkdir()
    cluster = Cluster(deep)
    try:
        assert cluster.start(nodes=1).muster("run", "--", "echo", "hi").stdout == "hi\n"
    finally:
        cluster.stop()
