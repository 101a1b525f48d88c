import hashlib
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_ledger
short_description: Store the inventory's descriptions in the head's ledger
description:
  - It runs on the head. Installed nodes are given their former settings, until muster_release says otherwise.
  - It returns root_keys, which are the head's own if the cluster names none.
  - It returns never_installed, the imaged nodes with no current image, and authority, the digest of the CA.
author: Muster
options:
  cluster:
    description: What all machines have in common.
    type: dict
    required: true
  machines:
    description: Every machine, by name. The ledger forgets all others.
    type: dict
    required: true
  disks:
    description: What `muster-disk status` said on machines, by name. Their images are recorded.
    type: dict
    default: {}
"""

AUTHORITY = Path("/var/lib/muster/ca/ca.pem")


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.ledger import LEDGER, Ledger
    from controlplane.boot.root_keys import keys_that_open_root
    from controlplane.model.machines import Cluster, Machine

    cluster = msgspec.convert(module.params["cluster"], Cluster)
    machines = msgspec.convert(module.params["machines"], dict[str, Machine])
    imaged = [name for name, each in machines.items() if each.boot != "adopted" and name != cluster.head]
    if imaged and not cluster.root_keys:
        cluster = msgspec.structs.replace(cluster, root_keys=keys_that_open_root())
        if not cluster.root_keys:
            module.fail_json("no SSH key opens root on the head, nor would on a node; set muster_root_keys")
    if module.check_mode and not LEDGER.exists():
        return {"changed": True, "root_keys": cluster.root_keys, "never_installed": imaged}

    ledger = Ledger()
    with ledger.transaction(keep=not module.check_mode):
        changed = ledger.describe(cluster, machines.values())
        known = ledger.nodes()
        for name, disk in module.params["disks"].items():
            node, found = known[name], (disk["current"], disk["previous"])
            if node.machine.boot == "disk" and disk["current"] and (node.current, node.previous) != found:
                node.current, node.previous = found
                ledger.put(node, name)
                changed = True
    return {
        "changed": changed,
        "root_keys": cluster.root_keys,
        "never_installed": [name for name in imaged if not known[name].current],
        "authority": hashlib.sha256(AUTHORITY.read_bytes()).hexdigest() if AUTHORITY.exists() else "",
    }


if __name__ == "__main__":
    run_with_muster(
        act,
        cluster={"type": "dict", "required": True},
        machines={"type": "dict", "required": True},
        disks={"type": "dict", "default": {}},
    )
