import json

import pytest

from controlplane.lab import bmc, power
from controlplane.lab.layout import VMS

pytestmark = pytest.mark.long


def test_nodes_are_switched_over_ipmi_and_redfish(site):
    for action in ("off", "on", "off"):
        printed = site.run(f"muster power {action} v1,v2 --json")
        (listing,) = (line for line in printed.splitlines() if line.startswith('[{"'))
        assert json.loads(listing) == [
            {"name": name, "power": action, "error": None} for name in ("v1", "v2")
        ]
        assert [power.is_on(VMS[name]) for name in ("v1", "v2")] == [action == "on"] * 2


def test_no_log_shows_a_bmcs_password_and_no_user_can_read_it(site):
    logs = site.run("ansible-playbook -vvvv site.yml --limit n0")
    logs += site.run("ansible-playbook -vvvv muster/playbooks/power.yml --limit v1,v2")
    logs += site.on("n0").check_output("journalctl --output=cat")
    assert "muster_bmcs" in logs
    for vm in VMS.values():
        assert bmc.password(vm) not in logs
        assert site.on("n0").file("/var/lib/muster/boot/bmcs.json").contains(bmc.password(vm))
    assert site.on("ada@n0").run("cat /var/lib/muster/boot/bmcs.json").rc != 0
