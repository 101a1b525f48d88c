"""The controller's half of the module muster_rollout. It adds who runs it, and what nodes have said."""

import getpass
import multiprocessing
import socket
from typing import Any

import msgspec
from ansible.plugins.action import ActionBase

from controlplane.provision.image_store import built_images
from controlplane.rollout import runs
from controlplane.rollout.controller import has_died, keep_lock, run_id


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        playbook = multiprocessing.parent_process()
        assert task_vars
        assert playbook
        assert playbook.pid
        arguments = {
            **self._task.args,
            "run": run_id(playbook.pid),
            "by": f"{getpass.getuser()}@{socket.gethostname()}",
        }
        if arguments["step"] != "lock":
            facts = (
                task_vars["hostvars"].raw_get(name)["ansible_facts"] for name in arguments.pop("nodes", ())
            )
            arguments["reports"] = [each["muster_trial"] for each in facts if "muster_trial" in each]
        if arguments["step"] == "plan" and self._task.check_mode:  # which sends no image to the head
            wanted = [image for image in built_images() if image.id in arguments["request"]["ids"].values()]
            arguments["manifests"] = msgspec.json.encode(wanted).decode()
        while True:
            result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=task_vars)
            if not (dead := list(filter(has_died, result.get("holders", ())))):
                break
            arguments["dead"] = [*arguments.get("dead", ()), *dead]
        if result.get("held"):
            keep_lock(arguments["run"], lambda: self._renew(arguments, task_vars), runs.RENEWAL)
        result.pop("invocation", None)
        return result

    def _renew(self, arguments: dict[str, Any], task_vars: dict[str, Any]) -> bool:
        self._connection._shell.tmpdir = None  # without pipelining there was one, which has been removed
        result = self._execute_module(module_args=arguments | {"step": "renew"}, task_vars=task_vars)
        self.cleanup()
        return bool(result.get("held", True))
