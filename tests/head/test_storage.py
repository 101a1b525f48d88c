"""Promise 1, retention, and full disks."""

import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from tests.local_cluster import until

FORMAT_1 = Path(__file__).with_name("format-1.sql")


@contextmanager
def small_disk(folder, size):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(65536)):
            pass
    return folder / "filler"


def test_an_acknowledged_job_survives_a_kill_with_its_inputs(new_cluster):
    cluster = new_cluster.start(nodes=0)
    (cluster.cwd / "data").write_text("kept")
    job = cluster.submit("--input", "data", "--", "cat", "data")
    cluster.signal("head")
    (cluster.cwd / "data").unlink()
    cluster.start(nodes=1).wait(job)
    assert cluster.client.log(job) == "kept"
    assert cluster.submit("--", "true") == job + 1


def test_a_database_of_format_1_opens_whole(new_cluster):
    cluster = new_cluster
    cluster.state("head").mkdir(parents=True)
    with closing(sqlite3.connect(cluster.state("head") / "muster.db")) as database:
        database.executescript(FORMAT_1.read_text())
    cluster.start(nodes=0, retention="36500d")
    assert [job.state for job in cluster.client.queue(finished=True)] == [
        "succeeded",
        "failed",
        "running",
        "waiting",
    ]
    assert [attempt.exit_code for attempt in cluster.attempts(2)] == [3, 3]
    assert cluster.client.why(4) == "Job 4 waits for job 3 to finish."
    assert [ban.comment for ban in cluster.client.blacklist()] == ["bad memory"]
    assert [drain.reason for drain in cluster.node("n1").drains] == ["new fans"]
    assert cluster.client.catalog_entry("events").metadata == {"year": "2025"}
    assert cluster.submit("--", "true") == 5


def test_a_newer_database_is_refused_and_left_alone(new_cluster):
    new_cluster.state("head").mkdir(parents=True)
    with closing(sqlite3.connect(path := new_cluster.state("head") / "muster.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    assert "has format 99" in new_cluster.muster("local", "start", "--nodes", 0, status=1).stderr
    assert path.read_bytes() == before


def test_old_jobs_are_forgotten_with_their_files_unless_their_results_are_undelivered(new_cluster):
    cluster = new_cluster.start(nodes=0)
    (cluster.cwd / "out").mkdir()
    (cluster.cwd / "data").write_text("x")
    undelivered = cluster.submit("--to", "out", "--", "touch", "result")
    old = cluster.submit("--after", undelivered, "--input", "data", "--", "cat", "data")
    shutil.rmtree(cluster.cwd / "out")
    cluster.start(nodes=1, retention="0.5s")
    until(lambda: [job.id for job in cluster.client.queue(finished=True)] == [undelivered])
    assert "older than the head's retention" in cluster.muster("show", old, status=2).stderr
    cluster.muster("cancel", undelivered, status=None)
    until(lambda: not list(cluster.state("head").glob("spool/*/*")))
    cluster.signal("head")
    cluster.revive()
    assert cluster.submit("--", "true") == old + 1


@pytest.mark.root
def test_a_full_disk_on_the_head_delays_results_and_loses_none(new_cluster):
    with small_disk(new_cluster.state("head"), "8M") as disk:
        cluster = new_cluster.start(nodes=1, spool_reserve="1M")
        script = f"until [ -e {cluster.cwd}/go ]; do sleep 0.02; done; head -c 2M /dev/zero > result"
        job = cluster.sh(script, "--to", "out")
        filler = fill(disk)
        (cluster.cwd / "go").touch()
        until(lambda: "507" in cluster.daemon_logs())
        until(lambda: "cannot be written" in cluster.daemon_logs())
        assert "cannot write its database" in cluster.muster("submit", "--", "true", status=1).stderr
        filler.unlink()
        cluster.wait(job)
        assert (cluster.cwd / "out/result").stat().st_size == 2 * 2**20
        cluster.muster("local", "stop")


@pytest.mark.root
def test_a_full_destination_gets_nothing_until_it_can_get_all(cluster):
    with small_disk(cluster.cwd / "out", "3M") as out:
        (out / "other").write_bytes(bytes(2 * 2**20))
        job = cluster.sh("echo > a; head -c 2M /dev/zero > b", "--to", "out")
        assert "could not be delivered" in cluster.wait(job, "failed").reason
        assert [path.name for path in out.iterdir()] == ["other"]
        (out / "other").unlink()
        cluster.muster("retry", job)
        assert len(cluster.wait(job).tasks[0].attempts) == 1
        assert sorted(path.name for path in out.iterdir()) == ["a", "b"]


@pytest.mark.root
def test_a_task_that_has_filled_its_nodes_disk_can_still_be_cancelled(new_cluster):
    with small_disk(new_cluster.state("n1"), "4M"):
        cluster = new_cluster.start(nodes=1, min_scratch="1K")
        job = cluster.sh(f"cat /dev/zero > all; touch {cluster.cwd}/full; sleep 1000")
        until((cluster.cwd / "full").exists)
        cluster.muster("cancel", job)
        cluster.wait(job, "cancelled")
        cluster.muster("local", "stop")


@pytest.mark.root
def test_a_runaway_log_holds_up_only_its_own_task_and_gives_way_once_cancelled(new_cluster):
    with small_disk(new_cluster.state("head"), "24M"):
        cluster = new_cluster.start(nodes=1, spool_reserve="4M")
        runaway = cluster.sh("yes | head -c 40M; sleep 1000")
        assert "the head's disk has no room" in until(lambda: cluster.attempts(runaway)[0].detail)
        assert cluster.muster("run", "--", "echo", "hi").stdout == "hi\n"
        cluster.muster("cancel", runaway)
        cluster.wait(cluster.sh("head -c 13M /dev/urandom > result"))
        assert "was dropped" in cluster.client.log(runaway)
        cluster.muster("local", "stop")
