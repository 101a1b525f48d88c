"""What the commands that read the site's inventory have in common."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from controlplane.model.errors import BadInput
from controlplane.provision.bundle import OWN_CONFIG, sites_config

vault_id_option = click.option(
    "--vault-password-file",
    "--vault-id",
    "vault_ids",
    metavar="[LABEL@]FILE",
    multiple=True,
    help="Where the password of vaulted values is.",
)
ask_vault_option = click.option(
    "-J", "--ask-vault-pass", is_flag=True, help="Ask for the password of vaulted values."
)
OPTIONS = [
    click.option(
        "-i", "--inventory", "paths", type=Path, metavar="PATH", multiple=True, help="Default: the site's."
    ),
    vault_id_option,
    ask_vault_option,
]


@dataclass(frozen=True)
class Sources:
    paths: Sequence[Path]
    vault_ids: Sequence[str]

    def find(self) -> list[Path]:
        """Those given, or the site's. Call it before Ansible is imported, which reads its settings then."""
        if not sites_config():
            if not self.paths:
                raise BadInput("this is not a site's folder; go to one, or name the inventory with -i")
            os.environ["ANSIBLE_CONFIG"] = str(OWN_CONFIG)
        from controlplane.provision.inventory_source import default_sources

        return list(self.paths) or default_sources()


def reads_inventory(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that find and unlock an inventory, as its argument `sources`."""

    @functools.wraps(command)
    def with_sources(
        paths: Sequence[Path], vault_ids: Sequence[str], ask_vault_pass: bool, **arguments: Any
    ) -> None:
        command(sources=Sources(paths, [*vault_ids, *["prompt"] * ask_vault_pass]), **arguments)

    for option in reversed(OPTIONS):
        option(with_sources)
    return with_sources
