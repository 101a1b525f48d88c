from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_bmcs
short_description: Store how to reach the nodes' BMCs
description:
  - It runs on the head, and writes a file that only root can read.
author: Muster
options:
  bmcs:
    description: A map from every node that has a BMC to its muster_bmc, in plain form. It is never logged.
    type: json
    required: true
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.bmc import Bmc, store_bmcs, stored_bmcs

    bmcs = msgspec.json.decode(module.params["bmcs"], type=dict[str, Bmc])
    if (changed := bmcs != stored_bmcs()) and not module.check_mode:
        store_bmcs(bmcs)
    return {"changed": changed}


if __name__ == "__main__":
    run_with_muster(act, bmcs={"type": "json", "required": True, "no_log": True})
