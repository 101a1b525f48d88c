"""`muster install`: from a blank machine to a node that takes work."""

import click

from controlplane.cli.nodes import node_names, nodes_argument
from controlplane.cli.playbooks import Playbooks, runs_playbooks
from controlplane.cli.rollout import check_option, retry_option, yes_option


@click.command()
@nodes_argument
@click.option("--image", help="A name or an id.  [default: each node's muster_image]")
@click.option("--fresh", is_flag=True, help="Also nodes that have been installed. Their state area is kept.")
@click.option("--wipe-disk", metavar="NODES", help="Erase these nodes' disks even if they hold foreign data.")
@click.option("--wipe-state", metavar="NODES", help="Erase these nodes' state areas, /home included.")
@check_option
@yes_option
@retry_option
@runs_playbooks
def install(
    playbooks: Playbooks,
    names: list[str],
    image: str | None,
    fresh: bool,
    wipe_disk: str | None,
    wipe_state: str | None,
    retry_rejected: bool,
    yes: bool,
    check: bool,
) -> None:
    """Install nodes over the network, and see them through their first job."""
    variables = {
        "muster_to_image": image,
        "muster_fresh": fresh,
        "muster_wipe_disk": wipe_disk and node_names(wipe_disk),
        "muster_wipe_state": wipe_state and node_names(wipe_state),
        "muster_retry_rejected": retry_rejected,
        "muster_yes": yes,
    }
    given = {name: value for name, value in variables.items() if value}
    playbooks.run("install.yml", given, limit=names, check=check)
