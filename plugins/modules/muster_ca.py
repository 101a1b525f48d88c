from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_ca
short_description: Keep the cluster's CA and the head's identity, and certify nodes' keys
description:
  - It runs on the head. It returns the CA's certificate as authority, its line for SSH as known_hosts, and
    each node's latest public key in latest_keys.
author: Muster
options:
  name:
    description: The machine in question. Without it, nothing is changed.
    type: str
  address:
    description: That machine's address.
    type: str
  certify:
    description:
      - A node's identity, as muster_identity returns it. It comes back certified, as identity.
      - Without it the machine is the head, and its CA and its identity are made or renewed.
    type: dict
"""

STATE = Path("/var/lib/muster")


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.issuing import certify, keep_head
    from controlplane.model.enrolment import CA, HOST_KEY, Identity
    from controlplane.model.identity import AUTHORITY
    from controlplane.system import ca, ssh_ca

    folder, name, address = STATE / CA, module.params["name"], module.params["address"]
    if held := module.params["certify"]:
        return {
            "changed": True,
            "identity": msgspec.to_builtins(certify(folder, name, address, Identity(**held))),
        }
    changed = bool(name) and keep_head(STATE, name, address, rehearse=module.check_mode)
    if changed and not module.check_mode and (STATE / HOST_KEY).exists():
        module.run_command(["systemctl", "try-reload-or-restart", "ssh"], check_rc=True)
    if not (folder / AUTHORITY).exists():
        if module.check_mode:
            return {"changed": True}
        module.fail_json("the head has no CA yet; run site.yml with the head included")
    return {
        "changed": changed,
        "authority": (folder / AUTHORITY).read_text(),
        "known_hosts": ssh_ca.known_hosts(folder),
        "latest_keys": {
            path.name: ca.held_key(folder, path.name) for path in folder.glob(f"{ca.HOLDERS}/[!.]*")
        },
    }


if __name__ == "__main__":
    run_with_muster(act, name={"type": "str"}, address={"type": "str"}, certify={"type": "dict"})
