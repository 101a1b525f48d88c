"""`muster lab`: a whole cluster on this machine, in containers and VMs."""

import os

import click

from controlplane.cli.output import print_table
from controlplane.lab.access import ssh_command
from controlplane.lab.layout import INVENTORY, MOST_NODES, VMS, Container, Machine, find_machine
from controlplane.lab.power import is_on
from controlplane.model.errors import BadInput, MusterError
from controlplane.provision.host import require_root, with_sudo


@click.group()
def lab() -> None:
    """A whole cluster on this machine, in containers and VMs."""


@lab.command()
@click.option(
    "--nodes", type=click.IntRange(0, MOST_NODES), help="How many containers compute.  [default: 4]"
)
@click.option("--vm", "every_vm", is_flag=True, help="Add the blank QEMU nodes v1, v2 and v3.")
@click.option("--vms", default="", metavar="NAMES", help="Add only these QEMU nodes, such as v1,v3.")
@click.option(
    "--image", "choices", multiple=True, metavar="NODE=NAME", help="Boot NODE from images/NAME.yml."
)
def up(nodes: int | None, every_vm: bool, vms: str, choices: tuple[str, ...]) -> None:
    """Build the images that are missing, and start the containers that are off."""
    from controlplane.lab import cluster  # its libraries are not on heads and nodes

    images = {}
    for choice in choices:
        node, _, images[node] = choice.partition("=")
        if not images[node]:
            raise BadInput(f"--image {choice}: give a machine and an image, such as n4=compute")
    named = vms.lower().replace(",", " ").split() or (list(VMS) if every_vm else [])
    machines = cluster.up(nodes, named, images, lambda line: click.echo(line, err=True))
    print_table(
        ["machine", "address", "kind", "image", "power"],
        ([m.name, m.address, _kind(m), m.definition, "on" if is_on(m) else "off"] for m in machines),
    )
    click.echo(f"The lab is up, and its inventory is {INVENTORY}", err=True)


def _kind(machine: Machine) -> str:
    if isinstance(machine, Container):
        return "container" if machine.imaged else "container, to adopt"
    return f"VM, {machine.firmware}, {'disk' if machine.has_disk else 'diskless'}, {machine.protocol}"


@lab.command()
@click.argument("node")
def wipe(node: str) -> None:
    """Switch a machine off and empty its disk. `muster lab up` then starts a container anew."""
    from controlplane.lab import cluster

    cluster.wipe(node)


@lab.command(context_settings={"allow_interspersed_args": False})
@click.argument("destination", metavar="[USER@]NODE")
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def ssh(destination: str, command: tuple[str, ...]) -> None:
    """Log in to a machine, as root by default. As with ssh, COMMAND goes to a shell there."""
    from controlplane.lab import cluster

    if not cluster.is_up():
        raise MusterError(f"the lab is down; start it with `{with_sudo('lab up')}`")
    require_root("the lab")
    find_machine(destination.rpartition("@")[2])
    os.execvp("ssh", [*ssh_command(destination), *(command[1:] if command[:1] == ("--",) else command)])


@lab.command()
def down() -> None:
    """Remove the lab with all its data. Built images are kept."""
    from controlplane.lab import cluster

    cluster.down()
