"""Runs one of the bundle's playbooks, with a line for each long step and the full output in a log."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from controlplane.model.errors import MusterError
from controlplane.model.units import format_duration
from controlplane.provision.bundle import BUNDLE, search_path

FAILURES = ("runner_on_failed", "runner_item_on_failed", "runner_on_unreachable")
BRIEF = 1.5  # seconds; a step that is over by then, or is skipped, goes unmentioned
PATIENCE = 15  # seconds between reminders that a step is still running


class _Progress:
    def __init__(self, say: Callable[[str], None]) -> None:
        self.say = say
        self.failure = "ansible-playbook stopped"
        self.step = "Start Ansible"
        self.started = time.monotonic()
        self.mentions = 0

    def on_event(self, event: dict[str, Any]) -> bool:
        data = event.get("event_data", {})
        if event["event"] == "playbook_on_task_start":
            self.started, self.mentions, self.step = time.monotonic(), 0, data["task"].rpartition(" : ")[2]
        elif event["event"] in FAILURES and "results" not in data["res"]:  # a loop's items say more than it
            cause = str(data["res"].get("stderr") or data["res"].get("msg")).strip().splitlines()[-15:]
            self.failure = "\n  ".join([f"the step '{self.step}' failed:", *cause])
        return False  # the event need not be stored

    def on_tick(self) -> None:
        elapsed = time.monotonic() - self.started
        if elapsed >= (self.mentions * PATIENCE or BRIEF):
            self.say(f"{self.step}: {format_duration(int(elapsed))} so far" if self.mentions else self.step)
            self.mentions += 1


def run_playbook(
    name: str,
    inventory: Mapping[str, object],
    variables: Mapping[str, object],
    log: Path,
    say: Callable[[str], None],
) -> None:
    import ansible_runner  # a head has no Ansible, yet its `muster --help` imports this module

    progress = _Progress(say)
    interrupted = False
    with tempfile.TemporaryDirectory(prefix="muster-") as work:
        Path(work, "inventory.yml").write_text(_as_data(inventory))
        Path(work, "variables.yml").write_text(_as_data(variables))
        thread, runner = ansible_runner.run_async(
            private_data_dir=work,
            project_dir=str(Path.cwd()),
            playbook=str(BUNDLE / "playbooks" / name),
            inventory=f"{work}/inventory.yml",
            cmdline=f"--extra-vars @{work}/variables.yml",
            envvars={
                "ANSIBLE_CONFIG": str(BUNDLE / "ansible.cfg"),
                "ANSIBLE_ROLES_PATH": os.pathsep.join(map(str, search_path("roles"))),
                "ANSIBLE_NOCOLOR": "1",
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            },
            settings={"pexpect_timeout": 0.2},
            suppress_env_files=True,
            quiet=True,
            event_handler=progress.on_event,
            cancel_callback=lambda: interrupted,
        )
        try:
            while thread.is_alive():
                time.sleep(0.1)
                progress.on_tick()
        finally:
            interrupted = True
            thread.join()
            shutil.copyfile(Path(runner.config.artifact_dir, "stdout"), log)
    if runner.rc:
        raise MusterError(f"{progress.failure}\nThe full output is in {log}")


def _as_data(values: Mapping[str, object]) -> str:
    """YAML in which Ansible takes no text for a template."""

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("!unsafe" if "{" in value else "tag:yaml.org,2002:str", value)

    Dumper.add_representer(str, text)
    return yaml.dump(dict(values), Dumper=Dumper)
