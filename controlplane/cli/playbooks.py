"""What the commands that run a playbook on the site's inventory have in common."""

import functools
import os
import re
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from controlplane.cli.output import printable
from controlplane.cli.sources import ask_vault_option, vault_id_option
from controlplane.model.errors import BadInput
from controlplane.model.nodes import NODE_NAME
from controlplane.provision.bundle import OWN_CONFIG, sites_config

SLOW = 10  # seconds; quicker steps are left to the nodes' phases
OPTIONS = [
    click.option("-i", "--inventory", "sources", metavar="PATH", multiple=True, help="Default: the site's."),
    vault_id_option,
    ask_vault_option,
    click.option("-K", "--ask-become-pass", is_flag=True, help="Ask for the password of sudo."),
    click.option("-e", "--extra-vars", metavar="KEY=VALUE", multiple=True, help="As for ansible-playbook."),
]


@dataclass(frozen=True)
class Playbooks:
    """Ansible as the admin has set it up: by ansible.cfg in the current folder, and by these options."""

    sources: Sequence[str] = ()
    vault_ids: Sequence[str] = ()
    ask_vault_pass: bool = False
    ask_become_pass: bool = False
    extra_vars: Sequence[str] = ()

    def run(
        self, name: str, variables: Mapping[str, object], limit: Sequence[str] = (), check: bool = False
    ) -> dict[str, Any]:
        """Returns what the playbook hands over with set_stats."""
        from ansible.config.manager import ConfigManager  # slow to import

        from controlplane.provision.playbook import run_ansible

        if odd := [node for node in limit if not re.fullmatch(NODE_NAME, node)]:
            raise BadInput(f"{odd[0]!r} is not the name of a node; write them as in n[1-4,7]")
        if missing := [source for source in self.sources if not Path(source).exists()]:
            raise BadInput(f"there is no inventory {missing[0]}")
        config = str(sites_config() or OWN_CONFIG)
        arguments = [f"--inventory={source}" for source in self.sources]
        arguments += [f"--vault-id={vault}" for vault in self.vault_ids]
        arguments += [f"--extra-vars={extra}" for extra in self.extra_vars]
        arguments += ["--ask-vault-pass"] * self.ask_vault_pass + ["--ask-become-pass"] * self.ask_become_pass
        arguments += [f"--limit={','.join(limit)}"] * bool(limit) + ["--check"] * check
        passwords = self._passwords(ConfigManager(config).get_config_value)
        log = _new_log(name)
        settings = {"ANSIBLE_CONFIG": config}
        stats = run_ansible(
            name,
            arguments,
            variables,
            log,
            _say,
            settings=settings,
            ask=_ask,
            passwords=passwords,
            brief=SLOW,
        )
        click.echo(f"The full output is in {log}", err=True)
        return stats

    def _passwords(self, setting: Callable[[str], Any]) -> dict[str, str]:
        """Those that Ansible will ask for, by a pattern of its prompt."""
        prompts = {}
        for vault in [*setting("DEFAULT_VAULT_IDENTITY_LIST"), *self.vault_ids]:
            label, _, source = vault.rpartition("@")
            if source == "prompt":
                prompt = f"Vault password ({label or setting('DEFAULT_VAULT_IDENTITY')})"
                prompts[rf"^{re.escape(prompt)}: $"] = prompt
        if self.ask_vault_pass or setting("DEFAULT_ASK_VAULT_PASS"):
            prompts[r"^Vault password: $"] = "Vault password"
        if self.ask_become_pass or setting("DEFAULT_BECOME_ASK_PASS"):
            prompts[r"^BECOME password.*: $"] = "Password for sudo"
        if setting("DEFAULT_ASK_PASS"):
            prompts[r"^SSH password: $"] = "SSH password"
        return {pattern: click.prompt(text, hide_input=True, err=True) for pattern, text in prompts.items()}


def runs_playbooks(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command Ansible's options, as its argument `playbooks`."""

    @functools.wraps(command)
    def with_playbooks(**arguments: Any) -> None:
        ours = {key: arguments.pop(key) for key in Playbooks.__dataclass_fields__}
        command(playbooks=Playbooks(**ours), **arguments)

    for option in reversed(OPTIONS):
        option(with_playbooks)
    return with_playbooks


def _new_log(playbook: str) -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "muster")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{Path(playbook).stem}-{os.getpid()}.log"


def _say(text: str) -> None:
    click.echo("\n".join(map(printable, text.expandtabs().splitlines())))


def _ask(question: str) -> str | None:
    if not sys.stdin.isatty():
        return None
    *lines, last = question.splitlines()
    _say("\n".join(lines))
    return str(click.prompt(printable(last), default="", show_default=False, prompt_suffix=" "))
