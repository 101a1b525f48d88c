"""A real local cluster, driven through the real command."""

import json
import os
import pwd
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from controlplane.client import Client

QUICK = {"heartbeat": "0.5s", "lease": "30s", "kill_grace": "1s"}
# Muster is imported first, since the other user may not be able to read this checkout.
AS_USER = """
import os, pwd, sys
import controlplane.cli.jobs, controlplane.cli.nodes, controlplane.cli.submit, controlplane.cli.catalog
import controlplane.client.anchors, controlplane.client.snapshot, difflib
from controlplane.cli import main
user = pwd.getpwnam(sys.argv.pop(1))
os.setgroups([]); os.setgid(user.pw_gid); os.setuid(user.pw_uid)
main(prog_name="muster")
"""


def until(condition, timeout=60):
    """Waits for the condition, and returns its value."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, f"timed out waiting at line {condition.__code__.co_firstlineno}"
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Cluster:
    def __init__(self, root):
        self.folder = root / "cluster"
        self.cwd = root  # where commands are typed
        self.env = os.environ | {"MUSTER_DIR": str(self.folder)}
        self.client = Client(self.folder / "head.sock")

    def start(self, *options, nodes=2, slots=2, **settings):
        sizes = [] if "--config" in options else ["--nodes", nodes, "--slots", slots]
        self.muster(
            "local",
            "start",
            *sizes,
            *options,
            *[f"--set={key}={value}" for key, value in (QUICK | settings).items()],
        )
        return self

    def revive(self):
        self.muster("local", "start")

    def command(self, *arguments, user=None):
        entry = ["-c", AS_USER, user] if user else ["-m", "controlplane"]
        return [sys.executable, *entry, *map(str, arguments)]

    def muster(self, *arguments, status=0, user=None, env=None, **options):
        """Runs the command, and checks its exit status, unless `status` is None."""
        options = {"cwd": self.cwd, "text": True, "timeout": 120, "stdin": subprocess.DEVNULL} | options
        done = subprocess.run(
            self.command(*arguments, user=user), env=self.env | (env or {}), capture_output=True, **options
        )
        assert status in (None, done.returncode), (
            f"{arguments}: {done.returncode}\n{done.stdout}\n{done.stderr}"
        )
        assert "Traceback" not in str(done.stderr), done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.muster(*arguments, "--json", **options).stdout)

    def submit(self, *arguments, **options):
        return int(self.muster("submit", *arguments, **options).stdout)

    def sh(self, script, *arguments, **options):
        """Submits a line of shell."""
        return self.submit(*arguments, "--", "sh", "-c", script, **options)

    def wait(self, job, state="succeeded"):
        view = self.client.wait(job, timeout=120)
        assert view.state == state, view
        return view

    def cancel_all(self):
        unfinished = [job.id for job in self.client.queue()]
        for job in unfinished:
            self.client.cancel(job)
        for job in unfinished:
            self.client.wait(job, timeout=60)

    def attempts(self, job, task=0):
        return self.client.show(job).tasks[task].attempts

    def outcomes(self, job, task=0):
        return [attempt.outcome for attempt in self.attempts(job, task)]

    def node(self, name):
        return next(node for node in self.client.nodes() if node.name == name)

    def pid(self, daemon):
        return int((self.state(daemon) / "lock").read_text())

    def state(self, daemon):
        return self.folder / ("head" if daemon == "head" else f"nodes/{daemon}")

    def signal(self, daemon, number=signal.SIGKILL):
        os.kill(pid := self.pid(daemon), number)
        if number in (signal.SIGKILL, signal.SIGTERM):
            until(lambda: not alive(pid))

    def read(self, name):
        """A file's text, or nothing while it is not there."""
        with suppress(FileNotFoundError):
            return (self.cwd / name).read_text()
        return ""

    def home_of(self, user):
        """A folder that only this user can enter."""
        home = self.cwd / user
        home.mkdir(mode=0o700)
        os.chown(home, pwd.getpwnam(user).pw_uid, pwd.getpwnam(user).pw_gid)
        return home

    def daemon_logs(self):
        return "".join(
            f"--- {log.name}\n{log.read_text()}" for log in sorted(Path(self.folder, "logs").glob("*"))
        )

    def stop(self):
        self.muster("local", "stop", cwd="/")
        print(logs := self.daemon_logs())
        assert "Traceback" not in logs
