from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_release
short_description: Let nodes have their newest descriptions when they boot
description:
  - It runs on the head, once the canaries have passed with those descriptions.
author: Muster
options:
  nodes:
    description: Their names.
    type: list
    elements: str
    required: true
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.boot.ledger import Ledger

    if not module.check_mode:
        Ledger().release(module.params["nodes"])
    return {"changed": False}


if __name__ == "__main__":
    run_with_muster(act, nodes={"type": "list", "elements": "str", "required": True})
