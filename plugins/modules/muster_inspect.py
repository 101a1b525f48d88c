from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_inspect
short_description: Look at the live cluster, from the head
description:
  - It changes nothing. The actions muster_manual and muster_drift call it.
author: Muster
options:
  items:
    description: The 0th-node items to look at, each as its kind and name.
    type: list
    elements: list
    default: []
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.manual.survey import survey
    from controlplane.model.errors import Unreachable

    try:
        return {"survey": msgspec.json.encode(survey(module.params["items"])).decode()}
    except Unreachable as error:
        return {"failed": True, "head_is_down": True, "msg": str(error)}


if __name__ == "__main__":
    run_with_muster(act, items={"type": "list", "elements": "list", "default": []})
