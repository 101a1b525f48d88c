from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_gate
short_description: Ask which nodes may get their images
description:
  - It runs on the head. An image that is not approved goes to two nodes at most, and a rejected one to none.
  - It returns admitted, a map from node to image, and refused, a map from node to the reason.
author: Muster
options:
  images:
    description: The id of the image for each node. The first nodes get the places that are free.
    type: dict
    required: true
  all_or_none:
    description: Fail, and admit no node, if any is refused.
    type: bool
    default: false
  retry_rejected:
    description: Let a rejected image start again as one that is not approved.
    type: bool
    default: false
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.boot.ledger import Ledger
    from controlplane.model.errors import MusterError
    from controlplane.rollout import gate

    ledger, images = Ledger(), module.params["images"]
    with ledger.transaction(keep=not module.check_mode):
        for image in set(images.values()) if module.params["retry_rejected"] else ():
            gate.pardon(ledger, image)
        refused = gate.admit(ledger, images)
        if refused and module.params["all_or_none"]:
            raise MusterError("\n".join(f"{name}: {reason}" for name, reason in refused.items()))
    return {"admitted": {name: images[name] for name in images if name not in refused}, "refused": refused}


if __name__ == "__main__":
    run_with_muster(
        act,
        images={"type": "dict", "required": True},
        all_or_none={"type": "bool", "default": False},
        retry_rejected={"type": "bool", "default": False},
    )
