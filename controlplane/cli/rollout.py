"""Changing the image that nodes run."""

import click

from controlplane.cli.nodes import node_names, nodes_argument
from controlplane.cli.playbooks import Playbooks, runs_playbooks
from controlplane.model.errors import BadInput

check_option = click.option("--check", is_flag=True, help="Show the plan, and change no node.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Go on without asking.")
retry_option = click.option("--retry-rejected", is_flag=True, help="Try an image again that was rejected.")


@click.command()
@nodes_argument
@click.option("--image", metavar="IMAGE", help="A name or an id. Default: the inventory's for each node.")
@click.option("--fresh", is_flag=True, help="Install them again over the network, keeping their state.")
@check_option
@yes_option
@retry_option
@runs_playbooks
def reimage(
    playbooks: Playbooks,
    names: list[str],
    image: str | None,
    fresh: bool,
    check: bool,
    yes: bool,
    retry_rejected: bool,
) -> None:
    """Put NODES on a new image, each once its tasks are done."""
    variables = _set(
        muster_to_image=image, muster_fresh=fresh, muster_yes=yes, muster_retry_rejected=retry_rejected
    )
    playbooks.run("install.yml" if fresh else "reimage.yml", variables, names, check)


@click.command()
@click.argument("image", required=False)
@click.option("--nodes", metavar="NODES", help="Only these.")
@click.option(
    "--max-out", metavar="N|N%", help="Nodes out of service at once. Default: muster_rollout_limit."
)
@check_option
@yes_option
@retry_option
@runs_playbooks
def rollout(
    playbooks: Playbooks,
    image: str | None,
    nodes: str | None,
    max_out: str | None,
    check: bool,
    yes: bool,
    retry_rejected: bool,
) -> None:
    """Try IMAGE on canaries, then spread it in waves. Default: the inventory's images."""
    variables = _set(
        muster_to_image=image,
        muster_rollout_limit=max_out,
        muster_yes=yes,
        muster_retry_rejected=retry_rejected,
    )
    playbooks.run("rollout.yml", variables, () if nodes is None else node_names(nodes), check)


@click.command()
@click.option(
    "--from", "image", metavar="ID", help="The image to leave. Default: the one that nodes got last."
)
@click.option(
    "--max-out", metavar="N|N%", help="Nodes out of service at once. Default: muster_rollout_limit."
)
@check_option
@yes_option
@runs_playbooks
def rollback(playbooks: Playbooks, image: str | None, max_out: str | None, check: bool, yes: bool) -> None:
    """Reject an image, and return its nodes to the one before."""
    playbooks.run(
        "rollback.yml", _set(muster_to_image=image, muster_rollout_limit=max_out, muster_yes=yes), (), check
    )


def _set(**variables: str | bool | None) -> dict[str, object]:
    """Those that an option has set, so that the rest keep the inventory's values."""
    from controlplane.provision.inventory_readers import faults
    from controlplane.provision.inventory_variables import VARIABLES

    given: dict[str, object] = {key: value for key, value in variables.items() if value not in (None, False)}
    for key, value in given.items():
        if isinstance(value, str) and (found := faults(VARIABLES[key], value)):
            raise BadInput(found[0])
    return given
