"""A site folder for the lab, and a user whose jobs never let up."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED

NODES = ["n1", "n2", "n3", "n4"]
# Two arrays' worth is always queued. Each task leaves a line, so one that ran twice or never would show.
STREAM = """
cd "$(mktemp -d ~/stream-XXXX)"
task='sleep 2; echo $MUSTER_JOB.$MUSTER_INDEX $MUSTER_NODE $(cat /etc/muster/image) >>/shared/stream/log'
submit() { muster submit --name stream --array 1-8 --retries 0 -- sh -c "$task"; }
older=$(submit)
until [ -e /shared/stream/stop ]; do newer=$(submit); muster wait "$older"; older=$newer; done
muster wait "$older"
"""


class Site:
    def __init__(self, folder, here, on):
        self.folder, self.here, self.on = folder, here, on

    def muster(self, *arguments, status=0):
        return self.here("muster", *arguments, cwd=self.folder, status=status)

    @contextmanager
    def started(self, *arguments):
        """A command in the background, which is killed at the end."""
        env = {
            key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "MOLECULE_"))
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            ["muster", *arguments], cwd=self.folder, env=env, text=True, **pipes
        ) as command:
            try:
                yield command
            finally:
                command.kill()

    def name_image(self, image):
        hosts = {name: {"muster_image": image} for name in NODES}
        (self.folder / "inventory/site.yml").write_text(json.dumps({"compute": {"hosts": hosts}}))

    def build(self, image):
        return self.muster("image", "build", image).split()[-1]

    def head(self, command):
        return self.on("n0").check_output(command)

    def nodes(self):
        return {node["name"]: node for node in json.loads(self.head("muster nodes --json"))}

    def images(self):
        return {name: node["image"] for name, node in self.nodes().items()}

    def drains(self):
        return {
            name: [each["owner"] for each in node["drains"]]
            for name, node in self.nodes().items()
            if node["drains"]
        }

    def outcomes(self, job):
        (task,) = json.loads(self.head(f"muster show {job} --json"))["tasks"]
        return [attempt["outcome"] for attempt in task["attempts"]]

    def disk(self, name):
        return json.loads(self.on(name).check_output("muster-disk status"))

    def boots(self):
        return {name: self.disk(name)["boot"] for name in NODES}

    @contextmanager
    def stream(self):
        """Yields the set of each node and image that its tasks ran on, which is filled at the end."""
        shutil.rmtree(board := SHARED / "stream", ignore_errors=True)
        board.mkdir()
        board.chmod(0o1777)
        first = max((job["id"] for job in json.loads(self.head("muster queue --all --json"))), default=0)
        self.on("bo@n0").check_output("(sh -c %s; touch /shared/stream/stopped) >/dev/null 2>&1 &", STREAM)
        images = set()
        try:
            wait_until((board / "log").exists, "the first task")
            yield images
        finally:
            (board / "stop").touch()
        wait_until((board / "stopped").exists, "the stream to end", 120)
        jobs = json.loads(self.head("muster queue --all --json"))
        jobs = [job for job in jobs if job["id"] > first and job["name"] == "stream"]
        assert {job["state"] for job in jobs} == {"succeeded"}
        ran = [line.split() for line in (board / "log").read_text().splitlines()]
        assert sorted(task for task, *_ in ran) == sorted(
            f"{job['id']}.{n}" for job in jobs for n in range(1, 9)
        )
        images.update((node, image) for _, node, image in ran)


@pytest.fixture(scope="session")
def site(tmp_path_factory, here, on):
    here("muster", "init", folder := tmp_path_factory.mktemp("site"))
    shutil.copytree(Path(__file__).parents[1] / "images", folder / "images", dirs_exist_ok=True)
    return Site(folder, here, on)


@pytest.fixture(scope="session")
def old(site):
    """The image that the nodes came with."""
    (image,) = set(site.images().values())
    return image
