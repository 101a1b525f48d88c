"""`muster lab`: a whole cluster in containers on this machine."""

import os

import click

from controlplane.cli.output import print_table
from controlplane.lab import cluster
from controlplane.lab.access import ssh_command
from controlplane.lab.layout import INVENTORY, MOST_NODES, find_machine
from controlplane.model.errors import BadInput, MusterError
from controlplane.provision.host import require_root
from controlplane.provision.image_store import find_image


@click.group()
def lab() -> None:
    """A whole cluster in containers on this machine."""


@lab.command()
@click.option("--nodes", type=click.IntRange(1, MOST_NODES), help="How many compute nodes.  [default: 4]")
@click.option(
    "--image", "choices", multiple=True, metavar="NODE=NAME", help="Boot NODE from images/NAME.yml."
)
def up(nodes: int | None, choices: tuple[str, ...]) -> None:
    """Build the images that are missing, and start the machines that are off."""
    images = {}
    for choice in choices:
        node, _, images[node] = choice.partition("=")
        if not images[node]:
            raise BadInput(f"--image {choice}: give a machine and an image, such as n4=compute")
    machines = cluster.up(nodes, images, lambda line: click.echo(line, err=True))
    built = {machine.image: find_image(machine.image) for machine in machines}
    print_table(
        ["machine", "address", "image", "id"],
        ([m.name, m.address, built[m.image].name, built[m.image].short_id] for m in machines),
    )
    click.echo(f"The lab is up, and its inventory is {INVENTORY}", err=True)


@lab.command(context_settings={"allow_interspersed_args": False})
@click.argument("destination", metavar="[USER@]NODE")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def ssh(destination: str, command: tuple[str, ...]) -> None:
    """Log in to a machine, as root by default. As with ssh, COMMAND goes to a shell there."""
    if not cluster.is_up():
        raise MusterError("the lab is down; start it with `sudo muster lab up`")
    require_root("the lab")
    find_machine(destination.rpartition("@")[2])
    os.execvp("ssh", [*ssh_command(destination), *(command[1:] if command[:1] == ("--",) else command)])


@lab.command()
def down() -> None:
    """Remove the lab with all its data. Built images are kept."""
    cluster.down()
