from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_identity
short_description: Keep a node's key and certificate
description:
  - If the node lacks a current certificate and none is given, it returns public_key, for the CA to sign.
  - The private key is made on the node, and stays there.
author: Muster
options:
  path:
    description: The identity's folder.
    type: path
    required: true
  name:
    description: The node's name.
    type: str
    required: true
  authority:
    description: The CA's certificate.
    type: str
    required: true
  certificate:
    description: A certificate to install.
    type: str
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.system import ca

    folder, authority = Path(module.params["path"]), module.params["authority"]
    if module.check_mode and not authority:  # the CA itself is yet to be made
        return {"changed": True}
    if ca.is_current(folder, authority, module.params["name"]):
        return {"changed": False}
    if module.check_mode:
        return {"changed": True}
    if module.params["certificate"]:
        ca.install(folder, module.params["certificate"], authority)
        return {"changed": True}
    return {"changed": True, "public_key": ca.ensure_key(folder)}


if __name__ == "__main__":
    run_with_muster(
        act,
        path={"type": "path", "required": True},
        name={"type": "str", "required": True},
        authority={"type": "str", "required": True},
        certificate={"type": "str"},
    )
