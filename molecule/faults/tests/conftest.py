"""The lab, with the ways to use it and to break it."""

import json
import shlex
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from controlplane.lab import network, power
from controlplane.lab.commands import run, wait_until
from controlplane.lab.layout import SHARED, find_machine

NODES = ["n1", "n2", "n3", "n4"]
WATER = Path(__file__).parents[3] / "examples/water"
PARTITION = """
table inet partition {
    chain in { type filter hook input priority 0; iifname != "lo" drop; }
    chain out { type filter hook output priority 0; oifname != "lo" drop; }
}
"""


class Lab:
    nodes = NODES

    def __init__(self, on):
        self.on = on
        self._settings = {}

    def new_folders(self):
        """`home` is bo's, on the head alone. `board` is shared, so that tests can watch tasks on any node."""
        self.home = self.on("bo@n0").check_output("mktemp -d ~/test-XXXX")
        self.board = Path(tempfile.mkdtemp(dir=SHARED))
        self.board.chmod(0o1777)
        self.shared = f"/shared/{self.board.name}"

    def bo(self, command):
        return self.on("bo@n0").check_output(f"cd {self.home} && {command}")

    def submit(self, script, *options):
        return int(self.bo(shlex.join(["muster", "submit", *map(str, options), "--", "sh", "-ec", script])))

    def attempts(self, job, task=-1):
        return json.loads(self.bo(f"muster show {job} --json"))["tasks"][task]["attempts"]

    def wait(self, job):
        story = f"muster show {job}; muster logs {job} 2>&1 | tail -n 40"
        self.bo(f"muster wait {job} --timeout 10m || {{ {story}; false; }}")

    def lines(self, name):
        return (self.board / name).read_text().splitlines() if (self.board / name).exists() else []

    def water(self, steps):
        shutil.copytree(WATER, self.board / "water")
        self.bo(f"cp {self.shared}/water/* . && sed -i 's/^nsteps .*/nsteps = {steps}/' md.mdp")

    def configure(self, **settings):
        """The head gets these, in place of any earlier test's."""
        if settings != self._settings:
            self.override("n0", "head", settings)
            self.on("n0").check_output("systemctl restart muster-head")
            self._settings = settings
        self.await_nodes()

    def override(self, name, daemon, settings):
        """In a file of the tests' own, since a boot puts the usual one back as the inventory has it."""
        usual = json.loads(self.on(name).file(f"/etc/muster/{daemon}.json").content_string)
        drop_in = f"[Service]\nExecStart=\nExecStart=/opt/muster/bin/muster {daemon} --config /etc/test.json"
        self.on(name).check_output(
            f"echo %s >/etc/test.json && mkdir -p /etc/systemd/system/muster-{daemon}.service.d && "
            f"echo %s >/etc/systemd/system/muster-{daemon}.service.d/test.conf && systemctl daemon-reload",
            json.dumps(usual | settings),
            drop_in,
        )

    def await_nodes(self):
        def all_up():
            listed = self.on("n0").run("muster nodes --match 'name=*' --json")
            return listed.rc == 0 and len(json.loads(listed.stdout)) == len(NODES)

        wait_until(all_up, "every node to take work", 120)

    def kill(self, name):
        """systemd starts it again."""
        self.on(name).run(
            f"systemctl kill --kill-whom=main --signal=KILL muster-{'head' if name == 'n0' else 'nanny'}"
        )

    @contextmanager
    def powered_off(self, name):
        power.power_off(machine := find_machine(name))
        try:
            yield
        finally:
            power.power_on(machine)
            power.wait_for_boot(machine)

    @contextmanager
    def cut_off(self, name):
        nft = [*network.inside(find_machine(name).namespace), "nft"]
        run(*nft, "--file", "-", script=PARTITION)
        try:
            yield
        finally:
            run(*nft, "delete table inet partition")


@pytest.fixture(scope="session")
def _lab(on):
    return Lab(on)


@pytest.fixture
def lab(_lab):
    _lab.new_folders()
    return _lab
