"""Changing the head's image, and replacing a dead head."""

from pathlib import Path

import click

from controlplane.cli.playbooks import Playbooks, runs_playbooks
from controlplane.cli.rollout import retry_option, yes_option


@click.command("rebuild-head")
@click.option("--image", metavar="IMAGE", help="A name or an id. Default: the inventory's for the head.")
@click.option(
    "--backup",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Make a new machine the head, from this backup or the newest in this folder.",
)
@click.option("--check", is_flag=True, help="Say what would be done, and leave the head as it is.")
@yes_option
@retry_option
@runs_playbooks
def rebuild_head(
    playbooks: Playbooks, image: str | None, backup: Path | None, check: bool, yes: bool, retry_rejected: bool
) -> None:
    """Reboot the head into its new image while tasks run on, or recover a dead one."""
    variables = {
        "muster_head_to_image": image,
        "muster_restore_from": backup and str(backup),
        "muster_yes": yes,
        "muster_retry_rejected": retry_rejected,
    }
    playbooks.run("rebuild-head.yml", {key: value for key, value in variables.items() if value}, check=check)
