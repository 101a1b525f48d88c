"""A site of QEMU nodes. Boots are dear, so each test goes on from where the one before ended."""

import json
import shlex
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import pytest

from controlplane.lab import power
from controlplane.lab.access import hang_up
from controlplane.lab.layout import find_machine

BOOT = 900  # seconds, under emulation on a busy machine
PHASES = """
import msgspec, sys
from controlplane.boot.ledger import Ledger
sys.stdout.buffer.write(msgspec.json.encode(Ledger().node(sys.argv[1]).phases))
"""


class Site:
    def __init__(self, folder, on, here):
        self.folder, self.on, self._here = folder, on, here
        self.image = cache(lambda name: self.run(f"muster image build {name}").split()[-1])

    def run(self, command, status=0):
        return self._here(*shlex.split(command), status=status, cwd=self.folder)

    def view(self, node):
        views = json.loads(self.on("n0").check_output("muster nodes --json"))
        return next(view for view in views if view["name"] == node)

    def phases(self, node):
        return json.loads(self.on("n0").check_output("/opt/muster/bin/python -c %s %s", PHASES, node))

    def disk(self, node, verb="status"):
        return json.loads(self.on(node).check_output(f"muster-disk {verb}"))

    def console(self, node):
        return find_machine(node).console.read_text(errors="replace")

    def job(self, node, script):
        """Runs it there as bo, and returns what it printed."""
        command = "cd $(mktemp -d -p ~) && timeout 600 muster run --require name=%s -- sh -ec %s"
        return self.on("bo@n0").check_output(command, node, script)

    def assert_works_on(self, node, image):
        assert self.job(node, "id -un; cat /etc/muster/image").split() == ["bo", image]

    def wait_until(self, condition, what):
        deadline = time.monotonic() + BOOT
        while not condition():
            assert time.monotonic() < deadline, f"waited in vain for {what}"
            time.sleep(1)

    def wait_for_new_nanny(self, node, before):
        """A nanny listens on a new port whenever it starts."""

        def is_back():
            view = self.view(node)
            return view["state"] == "up" and view["port"] != before["port"]

        self.wait_until(is_back, f"{node} to register again")
        hang_up(find_machine(node))

    def cut_power(self, node):
        power.power_off(find_machine(node))

    def restore_power(self, node):
        power.power_on(find_machine(node))


@pytest.fixture(scope="session")
def site(on, here, nfs, tmp_path_factory):
    """The head is set up, and the nodes are blank and off. `proposal` is what site.yml printed."""
    folder = tmp_path_factory.mktemp("site")
    here("muster", "init", folder)
    shutil.copytree(Path(__file__).parents[1] / "images", folder / "images", dirs_exist_ok=True)
    (variables := folder / "inventory/group_vars").mkdir()
    (variables / "all.json").write_text(json.dumps(nfs.variables))
    (variables / "compute.json").write_text(json.dumps({"muster_image": "base"}))
    (folder / "inventory/host_vars").mkdir()
    (folder / "inventory/host_vars/v3.json").write_text(json.dumps({"muster_scratch": "300M"}))
    site = Site(folder, on, here)
    site.proposal = site.run("ansible-playbook site.yml")
    return site


@pytest.fixture
def meanwhile():
    """Starts a call in the background, and returns its future."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.getreports("passed"):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")
