"""Writes the manual from the inventory and a survey: a copy in the site's folder, and one on the head."""

from typing import Any

import msgspec
from ansible.plugins.action import ActionBase

from controlplane.manual.folder import SITES_COPY, write_files
from controlplane.manual.head import manual_place
from controlplane.manual.pages import PAGES, sites_copy
from controlplane.manual.reading import folder_of_play, site_of_play
from controlplane.manual.survey import Survey
from controlplane.model.errors import MusterError


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        assert task_vars
        rehearsal, copy = self._task.check_mode, folder_of_play(task_vars) / SITES_COPY
        surveyed: dict[str, Any] = self._execute_module("muster_inspect", {}, task_vars=task_vars)
        if "survey" not in surveyed and not rehearsal:
            return surveyed
        state = msgspec.json.decode(surveyed["survey"], type=Survey).state if "survey" in surveyed else None
        try:
            site = site_of_play(self._templar, task_vars)
            files = sites_copy(site, state)
        except MusterError as error:
            return {"failed": True, "msg": str(error)}
        try:
            changed = write_files(copy, files, rehearsal)
        except OSError as error:  # no reason to call a rollout failed
            self._display.warning(f"The manual in {copy} is out of date: {error.strerror}")
            changed = False
        pages = {name: files[name] for name in PAGES}
        sent = self._execute_module("muster_manual", {"pages": pages}, task_vars=task_vars) if state else {}
        if sent.get("failed"):
            return {"failed": True, "msg": sent["msg"]}
        address, port = manual_place(site)
        return {"changed": changed or sent.get("changed", True), "address": address, "port": port}
