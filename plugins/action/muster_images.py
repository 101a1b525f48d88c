"""The controller's half of the module muster_images: it builds and sends the images that the head lacks."""

import shlex
from typing import Any

import msgspec
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from controlplane.model.errors import MusterError
from controlplane.model.images import MANIFEST, ROOT, Image
from controlplane.provision.image_build import resolve_image
from controlplane.provision.image_store import folder_of


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars
        if not (names := [str(name) for name in self._task.args["wanted"]]):
            return {"changed": False, "ids": {}, "images": {}}
        head = self._on_head()
        stored = msgspec.json.decode(str(head.get("stored", "[]")).encode(), type=list[Image])
        packages = [str(package) for package in self._task.args.get("packages", ())]
        try:
            chosen = {name: resolve_image(name, stored, Display().display, packages) for name in names}
        except MusterError as error:
            raise AnsibleActionFail(str(error)) from None
        wanted = {image.id: image for image in chosen.values()}
        lacking = sorted(wanted.keys() - {image.id for image in stored})
        unused = sorted(set(head.get("unused", [])) - wanted.keys())
        if not self._task.check_mode:
            if unused:
                self._on_head(discard=unused)
            for image in lacking:
                self._send(wanted[image])
        return {
            "changed": bool(lacking or unused),
            "ids": {name: image.id for name, image in chosen.items()},
            "images": {image.id: {"name": image.name, "size": image.size} for image in wanted.values()},
            "pruned": unused,
        }

    def _on_head(self, **arguments: object) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(module_args=arguments, task_vars=self._variables)
        if result.get("failed"):
            raise AnsibleActionFail(result.get("msg", "the module failed on the head"), result=result)
        return result

    def _send(self, image: Image) -> None:
        """By way of /var/tmp, since /tmp is often memory."""
        made = self._low_level_execute_command("mktemp -d /var/tmp/muster-image-XXXXXX", sudoable=False)
        if made["rc"]:
            raise AnsibleActionFail(f"no folder could be made in the head's /var/tmp: {made['stderr']}")
        folder = made["stdout_lines"][-1]
        try:
            for name in (MANIFEST, ROOT, *image.boot_files):
                self._transfer_file(str(folder_of(image) / name), f"{folder}/{name}")
            self._on_head(receive=folder)
        finally:
            self._low_level_execute_command(f"rm -rf {shlex.quote(folder)}", sudoable=False)
