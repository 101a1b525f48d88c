"""Short tasks follow one another in one directory, and none can tell."""

import os
import signal
import time
from contextlib import closing

import psutil
import pytest

from controlplane.nanny.boards import Folder
from controlplane.nanny.directory import CLOCK_STEP, Directory, make
from controlplane.system.accounts import Account
from tests.local_cluster import until

LOOK = "ls -A . ../own 2>&1; stat -c %a . ../stdout; echo $PWD; pwd"


def test_a_task_finds_no_trace_of_the_one_before(new_cluster):
    cluster = new_cluster.start(nodes=1, slots=1)
    traces = ["true", "touch .hidden", "chmod 777 .", "chmod 644 ../stdout", "touch ../own/x", "echo earlier"]
    for trace in traces:
        first = cluster.client.submit(f"cd .; {trace}", to=cluster.cwd / "first").id
        cluster.wait(first)
        cluster.wait(job := cluster.client.submit(LOOK, to=cluster.cwd / "second").id)
        *seen, named, entered = cluster.client.log(job).split()
        assert seen == [".:", "../own:", "700", "600"], trace
        assert named == entered
        assert f"/attempts/{job}.main.0." in named


@pytest.mark.parametrize("trace", ["work/left", "own/left", "stdout", "work"])
def test_a_trace_is_seen_in_a_directory_that_has_long_been_found_bare(tmp_path, monkeypatch, trace):
    make(folder := Folder(str(tmp_path / "attempt")), Account("me", os.geteuid(), os.getegid(), (), "/"))
    with closing(Directory(folder)) as directory:
        until(lambda: time.time() > (tmp_path / "attempt/stderr").stat().st_ctime + CLOCK_STEP / 1e9)
        assert directory.as_new()
        with monkeypatch.context() as patch:
            patch.delattr(os, "listdir")  # the times alone now tell
            assert directory.as_new()
        if (path := tmp_path / "attempt" / trace).is_dir():
            path.chmod(0o777)
        else:
            path.write_text("x")
        assert not directory.as_new()


def test_a_nanny_holds_nothing_open_of_tasks_that_are_over(new_cluster):
    cluster = new_cluster.start(nodes=1, slots=2)
    nanny, attempts = psutil.Process(cluster.pid("n1")), cluster.state("n1") / "attempts"
    before = nanny.num_fds()
    for command in ("true", "echo a log", "touch result"):
        cluster.wait(cluster.client.submit(command, array="1-12", to=cluster.cwd).id)
    until(lambda: not any(attempts.iterdir()))
    # Keepers, spare directories and connections, for two slots.
    until(lambda: nanny.num_fds() <= before + 24)


def test_brief_tasks_share_directories_and_longer_ones_do_not(new_cluster):
    cluster = new_cluster.start(nodes=1, slots=1)
    spare = cluster.state("n1") / "spare"
    cluster.wait(cluster.client.submit("true", array="1-30").id)
    assert 1 <= len(list(spare.iterdir())) <= 3
    cluster.wait(job := cluster.client.submit("sleep 1.05").id)
    cluster.wait(cluster.client.submit("true", array="1-2", env={"PATH": "/usr/bin"}).id)
    assert not list(spare.glob(f"{job}.*"))


@pytest.mark.parametrize(
    ("line", "printed"),
    [("ls /proc/$$/fd", "0 1 100 2"), ("yes | head -1", "y")],
    ids=["only its streams and its lifeline are open", "SIGPIPE is not ignored"],
)
def test_a_task_inherits_nothing_of_its_keepers(cluster, line, printed):
    cluster.wait(job := cluster.client.submit(f"{line}; true", to=cluster.cwd).id)
    assert cluster.client.log(job).split() == printed.split()


def test_a_task_ignores_no_signal_because_its_nanny_does(new_cluster):
    def as_in_the_background():
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)

    new_cluster.muster("local", "start", "--nodes=1", preexec_fn=as_in_the_background)
    ignored = new_cluster.muster("run", "--", "grep", "SigIgn", "/proc/self/status").stdout.split()[1]
    assert int(ignored, 16) & 0x7FFFFFFF == 0
