import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_drain
short_description: Set or lift the drain that playbooks own
description:
  - It runs on the head. A node that the roster has never heard is drained too, ahead of its first word.
  - Tasks with checkpoints move at their next. It returns busy, the nodes that are connected and not yet idle.
  - It also returns silent, those that were once connected and are not now.
author: Muster
options:
  nodes:
    description: Their names.
    type: list
    elements: str
    required: true
  state:
    description: Other owners' drains and the blacklist stay as they are.
    choices: [drained, resumed]
    default: drained
  reason:
    description: What `muster nodes` shows.
    default: getting a new image
  wait:
    description: For how many seconds, at most, to wait for the nodes to be idle.
    type: float
    default: 0
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.client import Client
    from controlplane.model.nodes import REIMAGE

    client, names = Client(), module.params["nodes"]
    if module.check_mode or not names:
        return {"changed": bool(names), "busy": []}
    client.expect(names)
    if module.params["state"] == "resumed":
        client.resume(names, REIMAGE)
        return {"changed": True, "busy": []}
    client.drain(names, module.params["reason"], REIMAGE, move=True)
    deadline = time.monotonic() + module.params["wait"]
    while True:
        nodes = [node for node in client.nodes() if node.name in names]
        silent = [node.name for node in nodes if node.state in ("lost", "left") and node.host]
        busy = [node.name for node in nodes if node.state not in ("lost", "left") and not node.idle]
        if not busy or time.monotonic() >= deadline:
            return {"changed": True, "busy": busy, "silent": silent}
        time.sleep(0.2)


if __name__ == "__main__":
    run_with_muster(
        act,
        nodes={"type": "list", "elements": "str", "required": True},
        state={"choices": ["drained", "resumed"], "default": "drained"},
        reason={"default": "getting a new image"},
        wait={"type": "float", "default": 0},
    )
