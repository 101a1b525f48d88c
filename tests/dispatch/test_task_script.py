"""task.sh by itself, beside the Python whose rules it must share."""

import os
import subprocess
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from controlplane.dispatch.portable.ending import Said
from controlplane.dispatch.portable.order import files
from controlplane.model.jobs import Input
from controlplane.model.orders import Order, Wanted
from controlplane.model.records import User
from controlplane.nanny.boards import Folder
from controlplane.nanny.keeper.workdir import Workdir
from controlplane.system.files import fingerprint

MAKE = """
mkdir -p a/b .a a/.b empty 'a b'
touch x .x é a.x '[x]' 'a\\x' a/x a/.x a/b/x a/.b/x .a/x 'a b/-x' "$(printf 'new\\nx')" "$(printf '\\377x')"
ln -s x link
"""
ATOMS = ["a", "b", "x", ".", "é", "*", "?", "[a-x]", "[!a]", "[é.]", "[x]", "[", "\\", "\n", " "]
names = st.lists(st.sampled_from(ATOMS), min_size=1, max_size=3).map("".join) | st.sampled_from(
    ["*", "**", "a"]
)
globs = st.builds(
    lambda parts, end: "/".join(parts) + end,
    st.lists(names.filter(lambda name: name not in (".", "..")), min_size=1, max_size=3),
    st.sampled_from(["", "", "/"]),
)


def order(script, **more):
    return Order(
        attempt=f"1.main.0.{os.urandom(4).hex()}",
        user=User("someone", os.getuid()),
        nodes=("n1",),
        submitted_at=0,
        command=("sh", "-c", script),
        env={},
        umask=0o022,
        restartable=False,
        kill_grace=1,
        stall_notice=1,
        **more,
    )


def lay_out(folder, order):
    (folder / "own").mkdir(parents=True)
    for name, text in (files(order, "") | {"limit": "0\n"}).items():
        (folder / name).write_text(text)


def start(folder):
    return subprocess.Popen(["sh", "./task.sh", "run", "n1", "n1"], cwd=folder)


def run(folder, order):
    lay_out(folder, order)
    start(folder).wait()
    return Said((folder / "ending").read_bytes())


def listed(path):
    return (
        {os.path.normpath(name) for name in path.read_bytes().split(b"\0")[:-1]} if path.exists() else set()
    )


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(globs, min_size=1, max_size=3))
@example(["."])
@example(["**"])
@example(["**/x", "?x"])
@example(["a/**", "*/"])
def test_it_chooses_the_outputs_that_a_nanny_would(patterns):
    wanted = order(MAKE, outputs=tuple(Wanted(pattern, False) for pattern in patterns))
    with tempfile.TemporaryDirectory() as scratch:
        theirs, ours = Folder(Path(scratch, "nanny")), Path(scratch, "script")
        said = run(ours, wanted)
        theirs.own.mkdir(parents=True)
        (ours / "work").rename(theirs.work)
        harvest = Workdir(wanted, theirs, "n1").harvest()
        assert listed(ours / "outputs") == listed(theirs.outputs)
        assert said.all["missing"] == harvest.missing
        assert said.number("undeclared_count") == len(harvest.undeclared)


def test_it_takes_the_fingerprints_that_the_client_takes(tmp_path):
    (data := tmp_path / "data").mkdir()
    subprocess.run(["sh", "-c", MAKE + "echo text >a/x; touch -d @5 x"], cwd=data, check=True)
    inputs = tuple(
        Input(path.name, str(path), fingerprint=fingerprint(path)) for path in (data, data / "a/x")
    )
    assert run(tmp_path / "same", order("true", inputs=inputs)).text("outcome") == "succeeded"
    os.utime(data / "x", ns=(0, 5_000_000_001))
    assert run(tmp_path / "other", order("true", inputs=inputs)).text("changed") == str(data)


def test_started_many_times_at_once_it_runs_once(tmp_path):
    lay_out(tmp_path, order("echo ran >>../runs"))
    assert [process.wait() for process in [start(tmp_path) for _ in range(8)]] == [0] * 8
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_task_whose_log_could_not_be_written_has_not_succeeded(tmp_path):
    (tmp_path / "stdout").symlink_to("/dev/full")
    said = run(tmp_path, order("echo the answer; touch out"))
    assert (said.text("outcome"), said.text("files")) == ("staging_failed", "1")
    assert "its log could not be written" in said.text("trouble")
