"""Runs one of the bundle's playbooks through ansible-runner, with the full output in a log."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from controlplane.model.errors import MusterError
from controlplane.provision.bundle import BUNDLE, OWN_CONFIG, search_path
from controlplane.provision.console import CONSOLE, Ask, Console
from controlplane.provision.progress import BRIEF, Progress


def run_playbook(
    name: str,
    inventory: Mapping[str, object],
    variables: Mapping[str, object],
    log: Path,
    say: Callable[[str], None],
) -> None:
    """On the given inventory, and with Muster's own Ansible settings."""
    with tempfile.NamedTemporaryFile("w", prefix="muster-", suffix=".yml") as file:
        print(_as_data(inventory), file=file, flush=True)
        settings = {
            "ANSIBLE_CONFIG": str(OWN_CONFIG),
            "ANSIBLE_ROLES_PATH": os.pathsep.join(map(str, search_path("roles"))),
            "ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS": "ignore",  # an image's name may have a dash
        }
        run_ansible(name, ["--inventory", file.name], variables, log, say, settings=settings)


def run_ansible(
    name: str,
    arguments: Sequence[str],
    variables: Mapping[str, object],
    log: Path,
    say: Callable[[str], None],
    *,
    settings: Mapping[str, str],
    ask: Ask = lambda _: None,
    passwords: Mapping[str, str] | None = None,
    brief: float = BRIEF,
) -> dict[str, Any]:
    """As ansible-playbook in the current folder. `passwords` answer its prompts, each found by a pattern."""
    import ansible_runner  # a head has no Ansible, yet its `muster --help` imports this module

    interrupted = False
    with tempfile.TemporaryDirectory(prefix="muster-") as work, log.open("w") as output:
        progress, console = Progress(say, output, brief), Console(Path(work, "console"), ask)
        Path(work, "variables.yml").write_text(_as_data(variables))
        thread, runner = ansible_runner.run_async(
            private_data_dir=work,
            project_dir=str(Path.cwd()),
            playbook=str(BUNDLE / "playbooks" / name),
            cmdline=shlex.join([*arguments, "--extra-vars", f"@{work}/variables.yml"]),
            envvars={
                **settings,
                CONSOLE: f"{work}/console",
                "ANSIBLE_NOCOLOR": "1",
                # Within another run, as when a rollout builds an image, ansible-runner would extend itself.
                "ANSIBLE_STDOUT_CALLBACK": "default",
                "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            },
            passwords=dict(passwords or {}),
            settings={"pexpect_timeout": 0.2},
            suppress_env_files=True,
            quiet=True,
            event_handler=progress.on_event,
            cancel_callback=lambda: interrupted,
        )
        try:
            while thread.is_alive():
                progress.on_tick()
                console.serve(0.1)
        finally:
            interrupted = True
            console.socket.close()
            thread.join()
    if runner.rc:
        raise MusterError(f"{progress.failure()}\nThe full output is in {log}")
    return progress.stats


def _as_data(values: Mapping[str, object]) -> str:
    """YAML in which Ansible takes no text for a template."""

    class Dumper(yaml.SafeDumper):
        pass

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        return dumper.represent_scalar("!unsafe" if "{" in value else "tag:yaml.org,2002:str", value)

    Dumper.add_representer(str, text)
    return yaml.dump(dict(values), Dumper=Dumper)
