"""What a person is shown of a running playbook."""

import time
from collections.abc import Callable
from typing import Any, TextIO

from controlplane.model.units import format_duration

FAILURES = ("runner_on_failed", "runner_item_on_failed", "runner_on_unreachable")
BRIEF = 1.5  # seconds; a step that is over by then, or is skipped, goes unmentioned
PATIENCE = 15  # seconds between reminders that a step is still running
ERROR_LINES = 15


def folded(names: list[str]) -> str:
    """As in n[1-4,7]."""
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet  # slow to import

    return str(NodeSet.fromlist(names, resolver=RESOLVER_NOGROUP))


class Progress:
    """Shows slow steps, the messages of `debug`, warnings, and the `phases` in any task's result."""

    def __init__(self, say: Callable[[str], None], log: TextIO, brief: float = BRIEF) -> None:
        self._say, self._log, self._brief = say, log, brief
        self._step = "Start Ansible"
        self._started = time.monotonic()
        self._mentions = 0
        self._shown: set[object] = set()
        self._stray: list[str] = []
        self._failures: dict[str, tuple[str, str]] = {}  # each host's latest, as a step and a cause
        self._failed: set[str] | None = None
        self.stats: dict[str, Any] = {}  # what the playbook has handed over with set_stats

    def on_event(self, event: dict[str, Any]) -> bool:
        if text := event.get("stdout"):
            print(text.replace("\r\n", "\n"), file=self._log, flush=True)
        kind, data = event["event"], event.get("event_data", {})
        result = data.get("res") or {}
        if kind == "playbook_on_task_start":
            self._started, self._mentions = time.monotonic(), 0
            self._step = data["task"].rpartition(" : ")[2]
        elif kind in FAILURES and "results" not in result:  # a loop's items say more than it
            errors = "\n".join(str(result.get("stderr") or "").strip().splitlines()[-ERROR_LINES:])
            self._failures[data["host"]] = self._step, (cause := errors or str(result.get("msg")).strip())
            if data.get("ignore_errors"):
                self._say(f"[WARNING]: the step '{self._step}' failed: {cause}")
        elif kind == "runner_on_ok" and data.get("task_action", "").endswith("debug") and "msg" in result:
            self._say(str(result["msg"]))
        elif kind == "playbook_on_stats":
            self._failed = {*data["failures"], *data["dark"]}
            self.stats = data.get("artifact_data", {})
        elif kind in ("verbose", "warning") and text and text.lstrip().startswith("[WARNING]"):
            self._say(text.strip())
        elif kind in ("verbose", "error") and text:
            self._stray = [*self._stray, text][-ERROR_LINES:]
        self._show_phases(result.get("phases") or [])
        return False  # the event need not be stored

    def _show_phases(self, phases: list[dict[str, Any]]) -> None:
        alike: dict[str, tuple[float, list[str]]] = {}
        for phase in sorted(phases, key=lambda phase: phase["at"]):
            if (key := (phase["node"], phase["at"], phase["name"])) not in self._shown:
                self._shown.add(key)
                words = ": ".join(filter(None, [phase["name"], phase.get("detail", "").partition("\n")[0]]))
                alike.setdefault(words, (phase["at"], []))[1].append(phase["node"])
        for words, (at, nodes) in alike.items():
            self._say(f"{time.strftime('%H:%M:%S', time.localtime(at))}  {folded(nodes)}  {words}")

    def on_tick(self) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed >= (self._mentions**2 * PATIENCE or self._brief):
            so_far = f": {format_duration(int(elapsed))} so far" if self._mentions else ""
            self._say(self._step + so_far)
            self._mentions += 1

    def failure(self) -> str:
        hosts: dict[tuple[str, str], list[str]] = {}
        for host, failure in self._failures.items():
            if self._failed is None or host in self._failed:
                hosts.setdefault(failure, []).append(host)
        parts = [
            f"the step '{step}' failed{f' on {folded(names)}' if len(hosts) > 1 else ''}:\n{cause}"
            for (step, cause), names in hosts.items()
        ]
        return "\n".join(
            part.replace("\n", "\n  ")
            for part in parts or ["\n".join(["ansible-playbook stopped:", *self._stray])]
        )
