"""The controller's half of the module muster_runtime: it sends the wheels that the machine lacks."""

import tarfile
import tempfile
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from controlplane.model.errors import MusterError
from controlplane.provision import wheelhouse
from controlplane.provision.files import file_digest


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        machine: dict[str, Any] = self._execute_module(module_args={}, task_vars=task_vars)
        if machine.get("failed"):
            return machine
        target = wheelhouse.Target(str(machine["python"]), str(machine["machine"]))
        try:
            extra = [str(package) for package in self._task.args["packages"]]
            wheels = wheelhouse.wheels(target, head=self._task.args["head"], extra=extra)
        except MusterError as error:
            return {"failed": True, "msg": str(error)}

        wanted = {wheelhouse.project_of(wheel): file_digest(wheel) for wheel in wheels}
        installed = machine["installed"]
        differing = sorted(name for name in {*wanted, *installed} if wanted.get(name) != installed.get(name))
        result = {"changed": bool(differing), "differing": differing}
        if self._task.check_mode or not differing:
            return result
        lacking = [wheel for wheel in wheels if wheelhouse.project_of(wheel) in differing]
        return result | self._install(wanted, lacking, task_vars)

    def _install(
        self, wanted: dict[str, str], wheels: list[Path], task_vars: dict[str, Any] | None
    ) -> dict[str, Any]:
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        try:
            with tempfile.NamedTemporaryFile() as file:
                with tarfile.open(file.name, "w") as archive:
                    for wheel in wheels:
                        archive.add(wheel, wheel.name)
                sent = self._transfer_file(file.name, f"{folder}/wheels.tar")
            return dict(
                self._execute_module(module_args={"wanted": wanted, "wheels": sent}, task_vars=task_vars)
            )
        finally:
            self._remove_tmp_path(folder)
