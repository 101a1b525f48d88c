"""The controller's half of the module muster_restore: it finds the backup, and sends it."""

import shlex
import time
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase

from controlplane.backup.shelf import LARGE, MANIFEST, Backup, find_backup
from controlplane.model.errors import MusterError
from controlplane.model.units import format_duration
from controlplane.system.files import trouble


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        given = self._task.args
        try:
            backup = find_backup(Path(str(given["backup"])))
            if (cluster := backup.manifest.cluster) != given["cluster"]:
                raise MusterError(f"{backup.folder} is of the cluster {cluster}, not of {given['cluster']}")
            if not given.get("verify_only"):
                return self._restore(backup, task_vars)
            backup.verify()
        except MusterError as error:
            raise AnsibleActionFail(str(error)) from None
        except OSError as error:
            raise AnsibleActionFail(
                f"{trouble(error)}; mount the backups here, and run this as root"
            ) from None
        taken_at = backup.manifest.taken_at
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(taken_at))
        ago = format_duration(max(0, int(time.time() - taken_at)))
        return {"changed": False, "backup": str(backup.folder), "when": f"at {when}, {ago} ago"}

    def _restore(self, backup: Backup, task_vars: dict[str, Any] | None) -> dict[str, Any]:
        """By way of /var/tmp, since /tmp is often memory."""
        shelf = self._shell("mktemp -d /var/tmp/muster-restore-XXXXXX")
        try:
            self._shell(shlex.join(["mkdir", f"{shelf}/{LARGE}", f"{shelf}/{backup.folder.name}"]))
            for path in (backup.folder / MANIFEST, *backup.files()):
                self._transfer_file(str(path), f"{shelf}/{path.relative_to(backup.folder.parent)}")
            arguments = {"backup": f"{shelf}/{backup.folder.name}"}
            return dict(self._execute_module(module_args=arguments, task_vars=task_vars))
        finally:
            self._shell(f"rm -rf {shlex.quote(shelf)}")

    def _shell(self, command: str) -> str:
        done = self._low_level_execute_command(command, sudoable=False)
        if done["rc"]:
            raise AnsibleActionFail(f"`{command}` failed on the head: {done['stderr']}")
        return str(done["stdout"]).strip().rpartition("\n")[2]
