"""A head that is restored from a backup runs nothing twice, and loses nothing that still runs."""

import os
import shutil
import signal
import subprocess
from contextlib import closing, suppress

from msgspec.structs import replace

from controlplane.model.errors import Unreachable
from controlplane.nanny.boards import Board
from controlplane.nanny.directory import Record
from tests.local_cluster import until


def test_a_restored_head_adopts_what_runs_holds_what_ran_and_runs_the_rest(disaster):
    cluster = disaster.cluster.start(nodes=2, slots=2)
    (cluster.cwd / "input").write_text("spooled")
    steady, over = disaster.job("steady"), disaster.job("over")
    blocker = disaster.job("blocker", "--array", "1-2")
    disaster.started("blocker", 2)
    late, brief = disaster.job("late"), disaster.job("brief")
    queued = cluster.sh("cat input", "--input", "input", "--after", steady)
    disaster.back_up()

    disaster.finish("over", "brief", "blocker")
    for job in (over, brief, blocker):
        cluster.wait(job)
    unknown, gone = disaster.job("unknown"), cluster.sh("true")
    strays = disaster.job("strays", "--array", "7")
    cluster.wait(gone)
    for job in (steady, late, unknown):
        until(lambda job=job: cluster.client.log(job) == "early\n")
    disaster.started("strays")
    disaster.lose_head()
    disaster.finish("late")
    disaster.restore()

    assert disaster.held().keys() == {over, brief, blocker}
    assert "after the backup" in cluster.muster("why", brief).stdout
    assert "waiting, held" in cluster.muster("queue").stdout
    assert str(gone) in cluster.muster("held").stderr
    disaster.finish("steady", "unknown", "strays")
    for job, name in ((steady, "steady"), (late, "late"), (unknown, "unknown")):
        cluster.wait(job)
        assert disaster.starts(name) == [0]
        assert cluster.client.log(job) == "early\nlate\n"
        assert cluster.read(f"muster-{job}/main.0/result") == "made\n"
    cluster.wait(strays)
    assert cluster.read(f"muster-{strays}/main.7/result") == "made\n"
    cluster.wait(queued)
    assert cluster.client.log(queued) == "spooled"
    assert cluster.sh("true") > strays + 10_000

    assert (disaster.starts("over"), disaster.starts("brief")) == ([0], [0])
    cluster.muster("cancel", over, blocker)
    cluster.muster("release", brief)
    cluster.wait(brief)
    assert (disaster.starts("over"), disaster.starts("brief")) == ([0], [0, 0])
    assert len(list(cluster.cwd.glob(f"muster-{brief}/main.0/result*"))) == 2
    assert "is not held" in cluster.muster("release", brief, status=1).stderr


def test_tasks_of_arrays_that_began_after_the_backup_go_on(disaster):
    cluster = disaster.cluster.start(nodes=1, slots=4)
    blocker = disaster.job("blocker", "--slots", 4)
    known = disaster.job("known", "--array", "10-11")
    disaster.started("blocker")
    disaster.back_up()
    disaster.finish("blocker")
    unknown = disaster.job("unknown", "--array", "1-3")
    disaster.started("unknown", 2)
    disaster.lose_head()
    disaster.restore()

    assert disaster.held().keys() == {blocker}
    assert disaster.holds().lost_jobs == [unknown]
    stand_ins = [job for job in cluster.client.queue() if job.id > unknown]
    assert sorted(job.name for job in stand_ins) == [f"unknown (main.{n} of {unknown})" for n in (1, 2)]
    disaster.finish("known", "unknown")
    for job in (known, *(job.id for job in stand_ins)):
        cluster.wait(job)
    assert (disaster.starts("known"), disaster.starts("unknown")) == ([10, 11], [1, 2])
    assert cluster.read(f"muster-{unknown}/main.2/result") == "made\n"
    assert not (cluster.cwd / f"muster-{unknown}/main.2").stat().st_mode & 0o077


def test_jobs_are_held_while_a_node_is_silent_and_when_it_cannot_vouch(disaster):
    cluster = disaster.cluster.start(nodes=2, slots=1, lease="1s")
    cluster.client.drain(["n1", "n2"], "so that jobs wait")
    job = cluster.sh("true")
    disaster.back_up()
    cluster.signal("n2", signal.SIGSTOP)
    disaster.lose_head()
    cluster.muster("backup", "restore", disaster.place)
    config = cluster.folder / "settings/head.json"
    head = subprocess.Popen(cluster.command("head", "--config", config))

    def reason():
        with suppress(Unreachable):
            return disaster.held().get(job, "")
        return ""

    until(lambda: "n2 may have run it" in reason())
    assert disaster.holds().silent == ["n2"]
    cluster.signal("n2", signal.SIGCONT)
    until(lambda: not disaster.held())
    first = cluster.sh("true")

    disaster.lose_head()
    head.wait()
    cluster.muster("backup", "restore", disaster.place)
    cluster.muster("local", "kill", "n2")
    cluster.revive()
    assert "n2 has booted since the backup" in disaster.held()[job]
    assert cluster.sh("true") > first
    cluster.client.resume(["n1", "n2"])
    cluster.muster("release", "--all")
    cluster.wait(job)


def test_jobs_are_held_for_a_silent_node_that_only_the_inventory_knows(disaster):
    cluster = disaster.cluster.start(nodes=1, slots=1, lease="1s")
    cluster.client.drain(["n1"], "so that jobs wait")
    job = cluster.sh("true")
    disaster.back_up()
    disaster.lose_head()
    cluster.muster("backup", "restore", disaster.place)
    cluster.muster("local", "start", '--set=members=["n1","newer"]', f"--set=authority={cluster.folder}/ca")
    assert disaster.holds().silent == ["newer"]
    assert "newer may have run it" in disaster.held()[job]


def test_the_old_head_is_shut_out_and_stays_stopped(disaster):
    cluster = disaster.cluster.start(nodes=1, slots=1)
    running, queued = disaster.job("running"), disaster.job("queued")
    disaster.started("running")
    disaster.back_up()
    cluster.signal("head")
    disaster.restore()
    (old,) = cluster.folder.glob("replaced-*/head")
    disaster.finish("running", "queued")
    cluster.wait(queued)

    cluster.signal("head", signal.SIGTERM)
    shutil.move(cluster.state("head"), new := cluster.cwd / "new")
    shutil.move(old, cluster.state("head"))
    for _ in range(2):
        done = cluster.muster("head", "--config", cluster.folder / "settings/head.json", status=78)
        assert "has been replaced" in done.stderr
    assert "has been replaced" in disaster.back_up(status=1)

    shutil.rmtree(cluster.state("head"))
    shutil.move(new, cluster.state("head"))
    cluster.revive()
    cluster.wait(cluster.sh("true"))
    assert cluster.outcomes(running) == ["succeeded"]
    assert (disaster.starts("running"), disaster.starts("queued")) == ([0], [0])


def test_a_node_can_make_up_neither_an_epoch_nor_a_task(disaster):
    cluster = disaster.cluster.start(nodes=1, slots=1, lease="1s")
    disaster.back_up()
    job = disaster.job("job")
    disaster.started("job")
    disaster.lose_head()
    cluster.signal("n1")
    (path,) = cluster.state("n1").glob("attempts/*/record")
    with closing(Board(path, Record, os.O_RDWR)) as board:
        record = board.read()
        record.sighting = replace(record.sighting, folder=str(cluster.cwd / "elsewhere"))
        board.write(record)
    disaster.restore()
    assert "no proof that a head sent it" in cluster.daemon_logs()
    assert job not in [known.id for known in cluster.client.queue(finished=True)]

    cluster.signal("n1")
    (cluster.state("n1") / "epoch").write_text(f"{10**17}.made-up")
    nanny = subprocess.Popen(
        cluster.command("nanny", "--config", cluster.folder / "settings/n1.json"),
        stderr=subprocess.PIPE,
        text=True,
    )
    with nanny:
        assert any("has joined another head" in line for line in nanny.stderr)
        nanny.terminate()
    assert cluster.client.queue() == []
