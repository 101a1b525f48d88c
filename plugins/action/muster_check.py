"""Checks the whole inventory as `muster inventory check` does, and returns the plan that follows from it."""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from controlplane.model.errors import MusterError
from controlplane.model.units import counted
from controlplane.provision.inventory import Unreadable, check, is_checked, members_of
from controlplane.provision.inventory_variables import plain
from controlplane.provision.plan import make_plan

NO_MACHINES = (
    "The inventory has no machines: the lab is down, and no cluster is described. "
    "Start the lab with `sudo muster lab up`, or put your own machines in inventory/."
)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        assert task_vars
        groups = plain(task_vars["groups"])
        if not groups["all"]:
            return {"failed": True, "msg": NO_MACHINES}
        members = members_of(groups)
        hosts = {name: self._work_out(task_vars["hostvars"].raw_get(name)) for name in members}
        if mistakes := check(hosts, groups):
            lines = [f"The inventory has {counted(len(mistakes), 'mistake')}:", *map(str, mistakes)]
            return {"failed": True, "msg": "\n".join(lines)}
        try:
            return {"changed": False, **make_plan(hosts, groups)}
        except MusterError as error:
            return {"failed": True, "msg": str(error)}

    def _work_out(self, variables: Mapping[str, Any]) -> dict[str, object]:
        templar = self._templar.copy_with_new_env(available_variables=variables)
        values = {}
        for name in filter(is_checked, variables):
            try:
                values[name] = plain(templar.template(variables[name]))
            except AnsibleError as error:
                values[name] = Unreadable(f"{error.message.rstrip('.')}; correct the template")
        return values
