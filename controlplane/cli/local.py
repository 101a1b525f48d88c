"""A cluster on this machine."""

from collections.abc import Sequence
from pathlib import Path

import click

from controlplane.cli.completion import complete_node
from controlplane.cli.output import json_option, print_json, print_table
from controlplane.client.transport import local_folder
from controlplane.lab.local import LocalCluster
from controlplane.lab.local_plan import MAX_NODES, revise
from controlplane.model.units import counted


@click.group()
def local() -> None:
    """A head and nannies on loopback, without root. MUSTER_DIR names its folder."""


@local.command()
@click.option("--nodes", type=click.IntRange(0, MAX_NODES), metavar="N", help="At first, 3.")
@click.option("--slots", type=click.IntRange(1), metavar="N", help="On each node. At first, 4.")
@click.option("--config", type=click.Path(path_type=Path), help="A YACS workers file, in place of those two.")
@click.option(
    "--set", "settings", multiple=True, metavar="KEY=VALUE", help="A setting of the head or the nannies."
)
def start(nodes: int | None, slots: int | None, config: Path | None, settings: Sequence[str]) -> None:
    """Start it, or whatever of it is not running. It keeps its jobs and its settings."""
    cluster = LocalCluster(local_folder())
    plan = revise(cluster.plan(), nodes, slots, config, settings)
    cluster.start(plan)
    click.echo(f"The cluster in {cluster.folder} is up, with {counted(len(plan.nodes), 'node')}.")


@local.command()
@json_option
def status(as_json: bool) -> None:
    """Show its processes."""
    head, nodes = LocalCluster(local_folder()).pids()
    if as_json:
        print_json(
            {"head": {"pid": head}, "nodes": [{"name": name, "pid": pid} for name, pid in nodes.items()]}
        )
    else:
        print_table(
            ["daemon", "pid"],
            [(name, pid or "not running") for name, pid in [("head", head), *nodes.items()]],
        )


@local.command()
@click.argument("node", shell_complete=complete_node)
def kill(node: str) -> None:
    """Cut a node's power. Its nanny, its tasks and its scratch space are gone."""
    LocalCluster(local_folder()).kill(node)


@local.command()
def stop() -> None:
    """Stop it, with its tasks. They start again with the cluster, where they may be retried."""
    LocalCluster(local_folder()).stop()
