import json

import pytest

from controlplane.lab import power
from controlplane.lab.layout import find_machine


@pytest.fixture
def site(here):
    def run(*options, status=0, env=None, **variables):
        command = ["ansible-playbook", "site.yml", "-e", json.dumps(variables), *options]
        return here(*command, status=status, **(env or {}))

    return run


@pytest.fixture
def nodes(on):
    return lambda: {node["name"]: node for node in json.loads(on("n0").check_output("muster nodes --json"))}


@pytest.fixture
def reboot():
    def cycle(name, *, new_root=False):
        """With a new root it is as on a new image, or as a diskless node is at each boot."""
        power.power_off(machine := find_machine(name))
        if new_root:
            power.discard_root(machine)
        power.power_on(machine)
        power.wait_for_boot(machine)

    return cycle
