from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_ca
short_description: Keep the cluster's CA and the head's identity, and sign nodes' keys
description:
  - It runs on the head, and returns the CA's certificate as authority.
author: Muster
options:
  path:
    description: The CA's folder.
    type: path
    required: true
  head_identity:
    description: Make the CA if there is none, and keep the head's identity in this folder.
    type: path
  sign:
    description: Nodes' public keys, by name. Their certificates are returned likewise, as certificates.
    type: dict
    default: {}
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.model.identity import AUTHORITY, HEAD_NAME
    from controlplane.system import ca

    folder, identity = Path(module.params["path"]), module.params["head_identity"]
    if not (folder / AUTHORITY).exists():
        if module.check_mode:
            return {"changed": True}
        if not identity:
            module.fail_json("the head has no CA yet; run site.yml with the head included")
    changed = False
    if identity and module.check_mode:
        changed = not ca.is_current(Path(identity), ca.ensure_authority(folder), HEAD_NAME)
    elif identity:
        changed = ca.ensure_identity(folder, Path(identity), HEAD_NAME)
    certificates = {name: ca.sign(folder, key, name) for name, key in module.params["sign"].items()}
    return {"changed": changed, "authority": ca.ensure_authority(folder), "certificates": certificates}


if __name__ == "__main__":
    run_with_muster(
        act,
        path={"type": "path", "required": True},
        head_identity={"type": "path"},
        sign={"type": "dict", "default": {}},
    )
