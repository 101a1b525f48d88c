"""A site with 0th-node items and backups, and jobs that count their own starts."""

import json
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED

SCENARIO = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def site(here, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    here("muster", "init", folder)
    shutil.copytree(SCENARIO / "site", folder, dirs_exist_ok=True)
    shutil.copy(SCENARIO.parent / "default/images/bare.yml", folder / "images")
    for name in ("empty", "files", "work"):
        (SHARED / "server" / name).mkdir(parents=True, exist_ok=True)
    assert "Its items wait for `muster rebuild-head`" in " ".join(
        here("ansible-playbook", "site.yml", cwd=folder).split()
    )
    return folder


class Jobs:
    """Each node has room for one of them and a smoke job. They run until they are told to end."""

    def __init__(self, on):
        self._on = on
        self._board = Path(tempfile.mkdtemp(dir=SHARED))
        self._board.chmod(0o1777)
        self._shared = f"/shared/{self._board.name}"
        self.ids = {}

    def muster(self, *arguments):
        return self._on("bo@n0").check_output(
            f"cd {self._shared} && muster {shlex.join(map(str, arguments))}"
        )

    def submit(self, *names):
        for name in names:
            script = (
                f"echo >>$1.starts; echo begun; until [ -e $1.go ]; do sleep 0.2; done; echo {name} >result"
            )
            command = ["sh", "-c", script, "sh", f"{self._shared}/{name}"]
            self.ids[name] = int(self.muster("submit", "--name", name, "--slots", 2, "--", *command))

    def starts(self, name):
        path = self._board / f"{name}.starts"
        return len(path.read_text()) if path.exists() else 0

    def await_start(self, *names):
        wait_until(lambda: all(map(self.starts, names)), f"{names} to start", 60)

    def let_end(self, *names):
        for name in names:
            (self._board / f"{name}.go").touch()

    def complete_once(self, *names):
        self.let_end(*names)
        for name in names:
            self.muster("wait", job := self.ids[name], "--timeout", "90s")
            (task,) = json.loads(self.muster("show", job, "--json"))["tasks"]
            assert [attempt["outcome"] for attempt in task["attempts"]] == ["succeeded"]
            assert (self._board / f"muster-{job}/main.0/result").read_text() == f"{name}\n"
            assert self.starts(name) == 1


@pytest.fixture(scope="module")
def jobs(site, on):
    return Jobs(on)


@pytest.fixture(scope="session")
def has_its_items(on):
    def check():
        head = on("n0")
        assert head.exists("tree")
        assert (head.file("/etc/site/licence").content, head.file("/etc/site/licence").mode) == (
            b"key=4711\n",
            0o600,
        )
        assert head.file("/etc/motd").content == b"Welcome.\n"
        assert head.service("licences").is_running
        assert head.service("muster-backup.timer").is_running

    return check
