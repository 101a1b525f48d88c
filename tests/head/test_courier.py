"""Promise 4 under a crash at every step of a delivery."""

import os
import sys
import tarfile
from itertools import count

from controlplane.dispatch.courier import Deliver, labelled
from controlplane.dispatch.courier.deliver import deliver

CHANGES = ("os.link", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "open")


def prepare(folder):
    for name in (
        "made/a",
        "made/taken",
        "made/merged/b",
        "made/fresh/c",
        "out/taken",
        "out/merged/old",
        "log",
    ):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    with tarfile.open(folder / "results", "w") as results:
        for path in (folder / "made").iterdir():
            results.add(path, path.name)
    (folder / "journal").touch()
    logs = {str(folder / "log"): str(folder / "logs/new/log")}
    return Deliver(
        "1.main.0.f",
        "1-main.0",
        0o022,
        str(folder / "journal"),
        (),
        str(folder / "results"),
        str(folder / "out"),
        [],
        logs,
    )


def deliver_until(request, last):
    """In a child, which dies just before its `last` touch of a file. Returns whether it got through."""
    if not (child := os.fork()):
        steps = count()
        sys.addaudithook(lambda event, _: event in CHANGES and next(steps) == last and os._exit(9))
        os._exit(1 if deliver(request).failure else 0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return status == 0


def test_a_delivery_that_is_cut_short_anywhere_and_done_again_delivers_each_file_once(tmp_path):
    for last in count():
        (folder := tmp_path / str(last)).mkdir()
        request = prepare(folder)
        got_through = deliver_until(request, last)
        assert deliver_until(request, -1)
        delivered = [path for top in ("out", "logs") for path in (folder / top).rglob("*") if path.is_file()]
        assert {str(path.relative_to(folder)): path.read_text() for path in delivered} == {
            "out/a": "made/a",
            "out/taken": "out/taken",
            "out/taken.1-main.0": "made/taken",
            "out/merged/old": "out/merged/old",
            "out/merged/b": "made/merged/b",
            "out/fresh/c": "made/fresh/c",
            "logs/new/log": "log",
        }
        assert not list(folder.rglob(".muster-*"))
        if got_through:
            break
    assert last > 30


def test_a_label_goes_before_the_ending_and_never_makes_a_name_too_long():
    assert [labelled(name, "L") for name in ("d/a.tar.gz", ".rc", "plain")] == [
        "d/a.L.tar.gz",
        ".rc.L",
        "plain.L",
    ]
    assert len(labelled("é" * 125 + ".txt", "7-main.3").encode()) <= 255
