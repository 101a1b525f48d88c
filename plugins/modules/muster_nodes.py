import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_nodes
short_description: Ask the head about its nodes
description:
  - It runs on the head, and returns nodes, as `muster nodes --json` lists them, and the head's time.
author: Muster
options:
  expect:
    description: Nodes to wait for. Those that are still not connected at the end are returned as missing.
    type: list
    elements: str
    default: []
  timeout:
    description: How many seconds to wait.
    type: float
    default: 0
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.client import Client

    client, expected = Client(), module.params["expect"]
    deadline = time.monotonic() + module.params["timeout"]
    while True:
        nodes = client.nodes()
        present = {node.name for node in nodes if node.state in ("up", "leaving")}
        missing = [name for name in expected if name not in present]
        if not missing or time.monotonic() >= deadline:
            break
        time.sleep(0.2)
    for node in nodes:
        if node.name in expected and node.name in present and node.drains:
            module.warn(f"{node.name} has registered, but takes no work: {node.obstacle}")
    return {"nodes": msgspec.to_builtins(nodes), "missing": missing, "time": time.time()}


if __name__ == "__main__":
    run_with_muster(
        act,
        expect={"type": "list", "elements": "str", "default": []},
        timeout={"type": "float", "default": 0},
    )
