"""`muster power`: switching nodes on and off."""

import sys
from contextlib import redirect_stdout

import click

from controlplane.cli.nodes import nodes_argument
from controlplane.cli.output import json_option, print_json, print_table
from controlplane.cli.playbooks import Playbooks, runs_playbooks
from controlplane.model.errors import BadInput


@click.command()
@click.argument("action", type=click.Choice(["on", "off", "cycle", "status"], case_sensitive=False))
@nodes_argument
@click.option("--network-boot", is_flag=True, help="Boot from the network, this once.")
@click.option("--force", is_flag=True, help="Cut the power even under running tasks.")
@json_option
@runs_playbooks
def power(
    playbooks: Playbooks, action: str, names: list[str], network_boot: bool, force: bool, as_json: bool
) -> None:
    """Switch nodes on or off, through their BMCs or else over SSH."""
    if network_boot and action not in ("on", "cycle"):
        raise BadInput("--network-boot is for the boot that `on` or `cycle` starts; leave it out")
    variables = {
        "muster_power_state": action,
        "muster_power_network_boot": network_boot,
        "muster_power_force": force,
        "muster_power_strict": False,
    }
    with redirect_stdout(sys.stderr):
        outcomes = playbooks.run("power.yml", variables, limit=names)["outcomes"]
    order = {name: place for place, name in enumerate(names)}
    outcomes.sort(key=lambda outcome: order.get(outcome["name"], 0))
    rows = [{key: outcome[key] for key in ("name", "power", "error")} for outcome in outcomes]
    if as_json:
        print_json(rows)
    else:
        print_table(["node", "power", "error"], (list(row.values()) for row in rows))
    if any(row["error"] for row in rows):
        sys.exit(1)
