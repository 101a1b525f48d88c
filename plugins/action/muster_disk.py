"""Runs `muster-disk` on a node, and returns the state of its disk. The node starts no Python for it.

verb: status (the default), fetch (with image, size and url), try (image and seconds), commit or abandon.
"""

import json
import math
import shlex
from typing import Any

from ansible.plugins.action import ActionBase

OPERANDS = {
    "status": (),
    "fetch": ("image", "size", "url"),
    "try": ("image", "seconds"),
    "commit": (),
    "abandon": (),
}
TOOL = "/usr/sbin/muster-disk"
NOT_FOUND = 127


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, given = self.validate_argument_spec(
            {
                "verb": {"choices": list(OPERANDS), "default": "status"},
                "image": {},
                "size": {"type": "int"},
                "url": {},
                "seconds": {"type": "float"},
            },
            required_if=[("verb", verb, names) for verb, names in OPERANDS.items()],
        )
        given["seconds"] = math.ceil(given["seconds"] or 0)
        verb = given["verb"]
        command = shlex.join([TOOL, "status"])
        if verb != "status" and not self._task.check_mode:
            command += " && " + shlex.join([TOOL, verb, *(str(given[name]) for name in OPERANDS[verb])])
        done = self._low_level_execute_command(command)
        if done["rc"] == NOT_FOUND:
            return {"failed": True, "msg": "this machine runs no Muster image; see `muster install`"}
        if done["rc"]:
            return {"failed": True, "msg": (done["stderr"] + _words(done["stdout"])).strip()}
        states = [json.loads(line) for line in done["stdout"].splitlines() if line.startswith("{")]
        before, after = states[0], states[-1]
        return {**after, "changed": before | {"free": 0} != after | {"free": 0}}


def _words(output: str) -> str:
    """Over a terminal, errors arrive among the output."""
    return "\n".join(line for line in output.splitlines() if not line.startswith("{"))
