from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_identity
short_description: Make a node's keys, or install their certificates
description:
  - Without install, it makes the keys that are missing and returns their public half as identity.
  - The private keys are made on the node, and stay there.
author: Muster
options:
  imaged:
    description: Whether the machine's SSH host key is Muster's to keep.
    type: bool
    required: true
  install:
    description: The identity as muster_ca has certified it.
    type: dict
"""

STATE = Path("/var/lib/muster")


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.machine import identity
    from controlplane.model.enrolment import Identity

    if module.check_mode:
        return {"changed": True}
    if not module.params["install"]:
        return {
            "changed": True,
            "identity": msgspec.to_builtins(identity.with_keys(STATE, module.params["imaged"])),
        }
    changed = identity.install(STATE, Identity(**module.params["install"]))
    if changed and module.params["imaged"]:
        module.run_command(["systemctl", "try-reload-or-restart", "ssh"], check_rc=True)
    return {"changed": changed}


if __name__ == "__main__":
    run_with_muster(act, imaged={"type": "bool", "required": True}, install={"type": "dict"})
