from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_network_items
short_description: Have an imaged head write these files at each boot
description:
  - The other items are applied over SSH, and so only once the network is up.
author: Muster
options:
  files:
    description: The text of each file, by path. Everyone may read them.
    type: dict
    required: true
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    from controlplane.machine import services
    from controlplane.machine.changes import Changes
    from controlplane.machine.configure import IMAGE

    changes = Changes(rehearsal=module.check_mode)
    network = services.Service("systemd-networkd", module.params["files"])
    record = changes.path(f"{services.KEPT}/{network.name}.json")
    if network.files or record.exists():
        services.keep(network, changes)
        # A head that is still on its own Debian has its own way to set the network up.
        if IMAGE.exists():
            services.run_service(network, changes)
    return changes.report()


if __name__ == "__main__":
    run_with_muster(act, files={"type": "dict", "required": True})
