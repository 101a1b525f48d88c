"""Finds out how a machine stands, with one shell command. controlplane.provision.survey has the result."""

import shlex
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from controlplane.provision.survey import COMMAND, read_survey


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        assert task_vars
        try:
            done = self._low_level_execute_command(shlex.join(["sh", "-c", COMMAND]))
        except AnsibleConnectionFailure as error:
            if task_vars["inventory_hostname"] not in task_vars["muster_plan"]["imaged"]:
                raise
            # It may be off, or blank. install.yml and rollout.yml have yet to have their turn.
            return {"changed": False, "found": None, "reason": error.message}
        if done["rc"]:
            return {"failed": True, "msg": (done["stderr"] or done["stdout"]).strip()}
        return {"changed": False, "found": read_survey(done["stdout"])}
