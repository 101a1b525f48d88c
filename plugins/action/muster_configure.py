"""Has a machine apply its description, by the code that an imaged one runs at boot.

root_keys: as the module muster_ledger returned them.
"""

import json
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from controlplane.machine.configure import encode
from controlplane.provision.inventory_readers import plain
from controlplane.provision.survey import description_of


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        assert task_vars
        name = str(self._task.delegate_to or task_vars["inventory_hostname"])
        plan = task_vars["muster_plan"]
        own = plain(
            {"head": plan["head"], "cluster": plan["cluster"], "machines": {name: plan["machines"][name]}}
        )
        description = description_of(name, own, plain(self._task.args.get("root_keys", [])))
        verb = "rehearse" if self._task.check_mode else "apply"
        done = self._low_level_execute_command(
            f"/opt/muster/bin/python -I -m controlplane.machine {verb}", in_data=encode(description)
        )
        if done["rc"] and self._task.check_mode:  # the role muster_runtime has only rehearsed, too
            return {"changed": True}
        if done["rc"]:
            return {"failed": True, "msg": (done["stderr"] or done["stdout"]).strip()}
        result: dict[str, Any] = json.loads(done["stdout"].strip().rpartition("\n")[2])
        for note in result.pop("notes"):
            Display().warning(f"{name}: {note}")
        return result
