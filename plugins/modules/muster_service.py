from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.muster import run_with_muster

DOCUMENTATION = """
module: muster_service
short_description: Keep a systemd unit running on its current files
description:
  - Writes the files, enables the unit, and restarts it unless it was last started on these very files.
  - That is recorded on the machine. Unlike a handler's, the restart is not lost when a run is cut short.
  - If a running unit does not start on the new files, it gets its former ones back, and the task fails.
author: Muster
options:
  name:
    description: The unit.
    type: str
    required: true
  files:
    description: The text of each file, by path. Everyone may read them.
    type: dict
    default: {}
  watch:
    description: Other files whose change calls for a restart.
    type: list
    elements: path
    default: []
  if_installed:
    description: Do nothing on a machine that lacks the unit.
    type: bool
    default: false
  keep:
    description: Have an imaged machine write the files and start the unit by itself, on each new image.
    type: bool
    default: false
  state:
    description: A stopped unit is disabled too, and no longer kept.
    type: str
    choices: [started, stopped]
    default: started
"""


def act(module: AnsibleModule) -> dict[str, Any]:
    import msgspec

    from controlplane.machine import services
    from controlplane.machine.changes import Changes

    service, changes = msgspec.convert(module.params, services.Service), Changes(rehearsal=module.check_mode)
    if module.params["state"] == "stopped":
        services.stop_service(service.name, changes)
    else:
        services.run_service(service, changes)
        if module.params["keep"]:
            services.keep(service, changes)
    return changes.report()


if __name__ == "__main__":
    run_with_muster(
        act,
        name={"type": "str", "required": True},
        files={"type": "dict", "default": {}},
        watch={"type": "list", "elements": "path", "default": []},
        if_installed={"type": "bool", "default": False},
        keep={"type": "bool", "default": False},
        state={"type": "str", "choices": ["started", "stopped"], "default": "started"},
    )
