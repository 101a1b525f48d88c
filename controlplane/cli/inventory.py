"""`muster inventory`."""

import click

from controlplane.cli.output import printable
from controlplane.cli.sources import Sources, reads_inventory
from controlplane.model.errors import BadInput
from controlplane.model.units import counted


@click.group()
def inventory() -> None:
    """Work with the Ansible inventory that describes the cluster."""


@inventory.command()
@reads_inventory
def check(sources: Sources) -> None:
    """List every mistake in an inventory, without connecting to any host."""
    paths = sources.find()
    from controlplane.provision import inventory, inventory_source  # Ansible is slow to import

    hosts, groups = inventory_source.load(paths, sources.vault_ids)
    named = ", ".join(map(str, paths))
    if not hosts:
        raise BadInput(f"{named} has no machines; describe yours in it, or start the lab if it names that")
    if mistakes := inventory.check(hosts, groups):
        lines = "".join(f"\n  {printable(str(mistake))}" for mistake in mistakes)
        raise BadInput(f"{named} has {counted(len(mistakes), 'mistake')}:{lines}")
    nodes = sum(len(groups.get(group, ())) for group in ("compute", "ssh"))
    click.echo(f"{named} is good: the head {groups['head'][0]} and {counted(nodes, 'node')}")
