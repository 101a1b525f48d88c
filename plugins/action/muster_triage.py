"""Sorts the play's nodes by what their surveys found. It runs once, for all of them."""

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from controlplane.model.errors import MusterError
from controlplane.provision.inventory_readers import plain
from controlplane.provision.progress import folded
from controlplane.provision.triage import triage


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        assert task_vars
        results = {
            str(name): task_vars["hostvars"].raw_get(name)["muster_survey"]
            for name in task_vars["ansible_play_hosts"]
        }
        surveys = {name: plain(result["found"] or result["reason"]) for name, result in results.items()}
        included = set(task_vars["ansible_play_hosts_all"])
        declared = [str(name) for name in task_vars["groups"].get("canary", ()) if name in included]
        given = plain(self._task.args)
        try:
            found = triage(
                surveys, declared, given["known"], given["ledger"], plain(task_vars["muster_plan"])
            )
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        for reason, names in found["absent"].items():
            Display().warning(f"Not set up now, since {reason}: {folded(names)}")
        return {"changed": False, **found}
