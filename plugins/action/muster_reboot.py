"""Does over SSH what a BMC would, as far as that goes. The node starts no Python for it.

Arguments: state (on, off, cycle or status), network_boot, mac.
Returns outcome, as the module muster_power does, and by_hand, which is what is left for a person to do.
"""

import shlex
from typing import Any

import msgspec
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from controlplane.provision.reboot import over_ssh


class ActionModule(ActionBase):
    _supports_check_mode = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        assert task_vars
        _, given = self.validate_argument_spec(
            {
                "state": {"choices": ["on", "off", "cycle", "status"], "required": True},
                "network_boot": {"type": "bool", "default": False},
                "mac": {},
            }
        )
        name, state = "".join(task_vars["inventory_hostname"]), given["state"]
        outcome, by_hand = over_ssh(self._shell, name, state, given["mac"], given["network_boot"])
        changed = state in ("off", "cycle") and not outcome.error
        return {"changed": changed, "outcome": msgspec.to_builtins(outcome), "by_hand": by_hand}

    def _shell(self, command: str) -> str | None:
        try:
            done = self._low_level_execute_command(
                shlex.join(["sh", "-c", f"PATH=$PATH:/usr/sbin; {command}"])
            )
        except AnsibleConnectionFailure as error:
            raise ConnectionError from error
        return None if done["rc"] else str(done["stdout"])
