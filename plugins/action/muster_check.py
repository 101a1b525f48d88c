"""Checks the whole inventory as `muster inventory check` does, and returns the plan that follows from it."""

from typing import Any

from ansible.plugins.action import ActionBase

from controlplane.model.errors import MusterError
from controlplane.model.units import counted
from controlplane.provision.host import with_sudo
from controlplane.provision.inventory import check, members_of
from controlplane.provision.inventory_readers import plain
from controlplane.provision.inventory_values import work_out
from controlplane.provision.plan import make_plan

NO_MACHINES = (
    "The inventory has no machines: the lab is down, and no cluster is described. "
    f"Start the lab with `{with_sudo('lab up')}`, or put your own machines in inventory/."
)


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        assert task_vars
        if "muster_plan" in task_vars:  # a playbook that imports this one has checked already
            return {**task_vars["muster_plan"], "changed": False}
        groups = plain(task_vars["groups"])
        if not groups["all"]:
            return {"failed": True, "msg": NO_MACHINES}
        members = members_of(groups)
        hosts = {
            name: work_out(
                self._templar.copy_with_new_env(available_variables=task_vars["hostvars"].raw_get(name))
            )
            for name in members
        }
        if mistakes := check(hosts, groups):
            lines = [f"The inventory has {counted(len(mistakes), 'mistake')}:", *map(str, mistakes)]
            return {"failed": True, "msg": "\n".join(lines)}
        try:
            return {"changed": False, **make_plan(hosts, groups)}
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
