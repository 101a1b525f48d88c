import shutil
from pathlib import Path

import pytest

from controlplane.model.epochs import Holds
from tests.local_cluster import until


class Disaster:
    """A local cluster whose head is backed up, lost and restored."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.place = cluster.cwd / "elsewhere"
        self.place.mkdir()

    def back_up(self, *options, **more):
        done = self.cluster.muster("backup", "--to", self.place, "--on-this-machine", *options, **more)
        return Path(done.stdout.strip()) if done.returncode == 0 else done.stderr

    def lose_head(self):
        self.cluster.signal("head")
        for part in ("head", "ca", "identity/head"):
            shutil.rmtree(self.cluster.folder / part)

    def restore(self):
        self.cluster.muster("backup", "restore", self.place)
        self.cluster.revive()

    def job(self, name, *options, **more):
        """It notes each start, and ends when it is told to."""
        here = self.cluster.cwd
        script = (
            f"echo $MUSTER_INDEX >> {here}/{name}.starts; echo early; "
            f"until [ -e {here}/{name}.go ] || [ -e {here}/{name}.$MUSTER_INDEX.go ]; do sleep 0.05; done; "
            "echo late; echo made > result"
        )
        return self.cluster.sh(script, "--name", name, *options, **more)

    def starts(self, name):
        return sorted(map(int, self.cluster.read(f"{name}.starts").split()))

    def started(self, name, tasks=1):
        until(lambda: len(self.starts(name)) >= tasks)

    def finish(self, *names):
        for name in names:
            (self.cluster.cwd / f"{name}.go").touch()

    def holds(self):
        return self.cluster.client.ask(Holds, "GET", "/holds")

    def held(self):
        return {job.id: job.reason for job in self.holds().jobs}


@pytest.fixture
def disaster(new_cluster):
    return Disaster(new_cluster)
