"""Compares a survey with the inventory. With `outcome`, it writes to that file instead of failing."""

from pathlib import Path
from typing import Any

import msgspec
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

from controlplane.manual.difference import Difference, Outcome
from controlplane.manual.drift import differences
from controlplane.manual.reading import folder_of_play, site_of_play
from controlplane.manual.survey import Survey
from controlplane.model.errors import BadInput, MusterError, Unreachable
from controlplane.provision.head_items import documented
from controlplane.provision.plan import make_plan


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        assert task_vars
        try:
            outcome = Outcome(self._compare(task_vars))
        except MusterError as error:
            outcome = Outcome(error=str(error), exit_status=error.exit_status)
        if path := self._task.args.get("outcome"):
            Path(path).write_bytes(msgspec.json.encode(outcome))
            return {"changed": False}
        found = msgspec.to_builtins(outcome.differences)
        message = outcome.error or "The cluster differs from the inventory."
        return {"failed": True, "msg": message, "differences": found} if found or outcome.error else {}

    def _compare(self, task_vars: dict[str, Any]) -> list[Difference]:
        site = site_of_play(self._templar, task_vars)
        items = site.value("muster_head_items", [])
        asked = {"items": [[item.kind, item.name] for item in documented(items)]}
        try:
            surveyed = self._execute_module("muster_inspect", asked, task_vars=task_vars)
        except AnsibleConnectionFailure as error:
            raise Unreachable(f"the head {site.plan['head']} cannot be reached: {error}") from None
        if "survey" not in surveyed:
            failure = Unreachable if surveyed.get("head_is_down") else MusterError
            raise failure(f"{surveyed.get('msg', 'the head is not set up')}")
        named = [item["source"] for item in items if "source" in item]
        sources = {source: self._contents(folder_of_play(task_vars) / source) for source in named}
        survey = msgspec.json.decode(surveyed["survey"], type=Survey)
        return differences(site, make_plan(site.hosts, site.groups), survey, sources)

    def _contents(self, path: Path) -> bytes:
        """As `copy` would send them."""
        if not path.is_file():
            raise BadInput(f"muster_head_items: there is no file {path}; correct that item's source")
        return Path(self._loader.get_real_file(str(path))).read_bytes()
