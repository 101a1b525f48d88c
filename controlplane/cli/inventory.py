"""`muster inventory`."""

from pathlib import Path

import click

from controlplane.cli.output import printable
from controlplane.cli.sources import ask_vault_option, vault_id_option
from controlplane.model.errors import BadInput
from controlplane.model.units import counted


@click.group()
def inventory() -> None:
    """Work with the Ansible inventory that describes the cluster."""


@inventory.command()
@click.option(
    "-i",
    "--inventory",
    "sources",
    type=Path,
    metavar="PATH",
    multiple=True,
    required=True,
    help="An inventory file or folder. Several are merged, as Ansible merges them.",
)
@vault_id_option
@ask_vault_option
def check(sources: tuple[Path, ...], vault_ids: tuple[str, ...], ask_vault_pass: bool) -> None:
    """List every mistake in an inventory, without connecting to any host."""
    from controlplane.provision import inventory, inventory_source  # Ansible is slow to import

    hosts, groups = inventory_source.load(sources, [*vault_ids, *["prompt"] * ask_vault_pass])
    named = ", ".join(map(str, sources))
    if not hosts:
        raise BadInput(f"{named} has no machines; describe yours in it, or start the lab if it names that")
    if mistakes := inventory.check(hosts, groups):
        lines = "".join(f"\n  {printable(str(mistake))}" for mistake in mistakes)
        raise BadInput(f"{named} has {counted(len(mistakes), 'mistake')}:{lines}")
    nodes = sum(len(groups.get(group, ())) for group in ("compute", "ssh"))
    click.echo(f"{named} is good: the head {groups['head'][0]} and {counted(nodes, 'node')}")
