"""`muster drift`."""

import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import click
import msgspec

from controlplane.cli.output import json_option, print_json, print_table, printable
from controlplane.cli.playbooks import Playbooks, runs_playbooks
from controlplane.model.errors import BadInput
from controlplane.provision.progress import folded


@click.command()
@json_option
@runs_playbooks
def drift(as_json: bool, playbooks: Playbooks) -> None:
    """List where the live cluster differs from the inventory. The exit status is 1 if it does."""
    from controlplane.manual.difference import Outcome

    with tempfile.TemporaryDirectory(prefix="muster-") as work, redirect_stdout(sys.stderr):
        report = Path(work, "outcome.json")
        playbooks.run("drift.yml", {"drift_outcome": str(report)})
        if not report.exists():
            raise BadInput("the inventory has no head; describe your machines in it, or start the lab")
        outcome = msgspec.json.decode(report.read_bytes(), type=Outcome)
    if outcome.error:
        click.echo("\n".join(map(printable, f"muster: {outcome.error}".splitlines())), err=True)
        sys.exit(outcome.exit_status)
    alike: dict[tuple[str, str, str], list[str]] = {}
    for found in outcome.differences:
        alike.setdefault((found.what, found.inventory, found.live), []).append(found.node)
    if as_json:
        print_json(outcome.differences)
    elif alike:
        print_table(["nodes", "what", "inventory", "live"], [(folded(n), *row) for row, n in alike.items()])
    else:
        click.echo("The cluster is as the inventory describes it.")
    sys.exit(1 if alike else 0)
