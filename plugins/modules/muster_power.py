from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_power
short_description: Switch nodes through their BMCs
description:
  - It runs on the head. It returns outcomes, a map from node to power, error and over_ssh, and errors.
  - Nodes that are to lose power are drained, so that no task starts meanwhile. The state released ends that.
author: Muster
options:
  nodes:
    description: Their names.
    type: list
    elements: str
    required: true
  state:
    description: What to do. A cycle also starts a node that is off.
    choices: ["on", "off", cycle, status, released]
    required: true
  network_boot:
    description: Boot from the network, this once.
    type: bool
    default: false
  force:
    description: Cut the power even under running tasks.
    type: bool
    default: false
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot import switchboard
    from controlplane.client import Client

    nodes, state, network_boot, force = (
        module.params[key] for key in ("nodes", "state", "network_boot", "force")
    )
    if state == "released":
        if not module.check_mode:
            switchboard.release(Client(), nodes)
        return {"changed": False}
    outcomes = switchboard.switch(
        Client(), nodes, "status" if module.check_mode else state, network_boot, force
    )
    return {
        "changed": state != "status" and any(outcome.power for outcome in outcomes),
        "outcomes": {outcome.name: msgspec.to_builtins(outcome) for outcome in outcomes},
        "errors": {outcome.name: outcome.error for outcome in outcomes if outcome.error},
    }


if __name__ == "__main__":
    run_with_muster(
        act,
        nodes={"type": "list", "elements": "str", "required": True},
        state={"choices": ["on", "off", "cycle", "status", "released"], "required": True},
        network_boot={"type": "bool", "default": False},
        force={"type": "bool", "default": False},
    )
