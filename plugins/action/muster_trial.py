"""Takes a node's own step in a change of image. The node starts no Python for it.

step: status, fetch, reboot, confirm or commit; or fail, with trouble, for what went wrong between them.
order: what the module muster_rollout has told this node.
A step never fails or drops the node: it leaves a report in the fact muster_trial, which the head then judges.
The step look only returns runs_tasks, which is false for a node that does not answer.
"""

from contextlib import suppress
from typing import Any

import msgspec
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase

from controlplane.model.errors import MusterError, Unreachable
from controlplane.provision.inventory_readers import plain
from controlplane.rollout.node import Node, Order, Report, take_step

# Otherwise a command waits for ever on a connection to a machine that has lost power.
KEEP_ALIVE = "-o ServerAliveInterval=5 -o ServerAliveCountMax=12"


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        assert task_vars
        given, blank = plain(self._task.args), {"node": task_vars["inventory_hostname"], "step": ""}
        report = msgspec.convert(plain(task_vars["ansible_facts"].get("muster_trial", blank)), Report)
        if self._connection.has_option("ssh_extra_args"):
            others = self._connection.get_option("ssh_extra_args") or ""
            self._connection.set_option("ssh_extra_args", f"{others} {KEEP_ALIVE}")
        if given["step"] == "look":
            return {"changed": False, "runs_tasks": self._runs_tasks()}
        if given["step"] == "status":
            self._reconnect()  # an earlier run may have left a connection to a boot that has ended
        if given["step"] == "fail":
            report.step, report.trouble = "extras", given["trouble"]
        else:
            order = msgspec.convert(given.get("order"), Order | None)
            report = take_step(Node(self._shell, self._reconnect), report, given["step"], order)
        changed = given["step"] in ("fetch", "reboot", "commit") and not report.trouble
        return {"changed": changed, "ansible_facts": {"muster_trial": msgspec.to_builtins(report)}}

    def _runs_tasks(self) -> bool:
        with suppress(MusterError):
            return Node(self._shell, self._reconnect).runs_tasks()
        return False

    def _shell(self, command: str) -> str:
        try:
            done = self._low_level_execute_command(command)
        except AnsibleConnectionFailure as error:
            raise Unreachable(" ".join(error.message.split())) from None
        except AnsibleError as error:
            raise MusterError(error.message) from None
        words = " ".join(f"{done['stdout']} {done['stderr']}".split())
        if done["rc"]:
            raise (Unreachable if done["rc"] == 255 else MusterError)(words or f"{command} failed")
        return str(done["stdout"])

    def _reconnect(self) -> None:
        with suppress(AnsibleError):
            self._connection.reset()
