from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_ledger
short_description: Store the inventory's descriptions in the head's ledger
description:
  - It runs on the head. It returns root_keys, which are the head's own if the cluster names none.
  - It returns never_installed, the imaged nodes that have no current image.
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
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.boot.ledger import LEDGER, Ledger
    from controlplane.boot.root_keys import keys_that_open_root
    from controlplane.model.machines import Cluster, Machine

    cluster = msgspec.convert(module.params["cluster"], Cluster)
    machines = msgspec.convert(module.params["machines"], dict[str, Machine])
    imaged = [
        name for name, machine in machines.items() if machine.boot != "adopted" and name != cluster.head
    ]
    if imaged and not cluster.root_keys:
        cluster = msgspec.structs.replace(cluster, root_keys=keys_that_open_root())
        if not cluster.root_keys:
            module.fail_json("no SSH key opens root on the head, nor would on a node; set muster_root_keys")
    if module.check_mode and not LEDGER.exists():
        return {"changed": True, "root_keys": cluster.root_keys, "never_installed": imaged}
    ledger = Ledger()
    known = ledger.nodes()
    if module.check_mode:
        stored = {name: node.machine for name, node in known.items()}
        changed = (ledger.get(Cluster), stored) != (cluster, machines)
    else:
        changed = ledger.describe(cluster, machines.values())
    never_installed = [name for name in imaged if name not in known or not known[name].current]
    return {"changed": changed, "root_keys": cluster.root_keys, "never_installed": never_installed}


if __name__ == "__main__":
    run_with_muster(
        act, cluster={"type": "dict", "required": True}, machines={"type": "dict", "required": True}
    )
