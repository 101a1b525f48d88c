"""Looking at nodes, and keeping work off them."""

import re
import time
from collections.abc import Callable, Sequence

import click

from controlplane.cli.completion import complete_node
from controlplane.cli.output import clock, json_option, notice, print_json, print_table
from controlplane.client import Client
from controlplane.model.errors import BadInput
from controlplane.model.nodes import Liveness
from controlplane.model.units import format_size
from controlplane.model.views import NodeView

MAX_NODES = 100_000
nodes_argument = click.argument(
    "names",
    metavar="NODES",
    callback=lambda _context, _parameter, typed: node_names(typed),
    shell_complete=complete_node,
)
several_nodes_argument = click.argument(
    "names",
    nargs=-1,
    required=True,
    metavar="NODES...",
    callback=lambda _context, _parameter, words: [name for typed in words for name in node_names(typed)],
    shell_complete=complete_node,
)
wait_option = click.option("--wait", is_flag=True, help="Return once their tasks have ended.")
owner_option = click.option("--owner", metavar="NAME", help="Whose drain it is. Default: the admins'.")


def node_names(typed: str) -> list[str]:
    """`n[1-4,7]`, or names and `host:port` with commas between."""
    if "[" not in typed:
        if names := [name.strip() for name in typed.split(",") if name.strip()]:
            return names
        raise BadInput("name at least one node")
    from ClusterShell.NodeSet import RESOLVER_NOGROUP, NodeSet, NodeSetException  # slow to import

    # ClusterShell counts a range out before it can be asked for its size.
    if re.search(r"-[0-9]{7}", typed) or typed.count("[") > 64:
        raise BadInput(f"{typed!r} names more than {MAX_NODES:,} nodes")
    try:
        found = NodeSet(typed, resolver=RESOLVER_NOGROUP)
    except NodeSetException as error:
        raise BadInput(f"{typed!r} is not a set of nodes such as n[1-4,7]: {error}") from None
    if len(found) > MAX_NODES:
        raise BadInput(f"{typed!r} names more than {MAX_NODES:,} nodes")
    return list(found)


@click.command()
@click.option(
    "--match", multiple=True, metavar="CRITERION", help="Only those that meet it and could take work now."
)
@click.option("--info", is_flag=True, help="With all their facts.")
@json_option
def nodes(match: Sequence[str], info: bool, as_json: bool) -> None:
    """List the nodes."""
    found = Client().nodes(match, info)
    if as_json:
        print_json(found)
        return
    facts = (
        ["system", "machine", "cpus", "mhz", "memory", "gpus", "labels", "hours", "comment"] if info else []
    )
    rows = [
        (
            node.name,
            f"{node.host}:{node.port}",
            node.state,
            f"{node.busy}/{node.slots}",
            node.image and node.image[:12],
            *_facts(node),
            _remarks(node),
        )
        for node in found
    ]
    print_table(["node", "address", "state", "busy", "image", *facts, "remarks"], rows)
    if match and not found:
        notice("no node that takes work now meets that; `muster nodes --info` shows what they have")


@click.command()
@several_nodes_argument
@click.option("--reason", required=True, help="For everyone to see in `muster nodes`.")
@click.option("--move", is_flag=True, help="Move tasks that have checkpoints, each at its next one.")
@wait_option
@owner_option
def drain(names: list[str], reason: str, move: bool, wait: bool, owner: str | None) -> None:
    """Give nodes, such as n3 or 'n[1-4,7]', no new work (admins)."""
    client = Client()
    drained = client.drain(names, reason, owner, move)
    if wait:
        _wait_until(client, drained, lambda node: node.idle)


@click.command()
@several_nodes_argument
@owner_option
def resume(names: list[str], owner: str | None) -> None:
    """Lift the admins' drain and any quarantine (admins)."""
    for node in Client().resume(names, owner):
        for left in node.drains:
            notice(f"{node.name} is still drained by {left.owner}: {left.reason}")


@click.command()
@several_nodes_argument
@wait_option
def leave(names: list[str], wait: bool) -> None:
    """Have nannies finish their tasks, sign off and exit (admins)."""
    client = Client()
    leaving = client.leave(names)
    if wait:
        _wait_until(client, leaving, lambda node: node.state in (Liveness.LEFT, Liveness.LOST))


@click.command()
@several_nodes_argument
def forget(names: list[str]) -> None:
    """Drop nodes that are gone for good from the roster (admins)."""
    Client().forget(names)


@click.command("report-bad")
@click.argument("node", shell_complete=complete_node)
@click.option("--reason", required=True, help="What you saw, for the head's log.")
def report_bad(node: str, reason: str) -> None:
    """Have the head probe a node that seems broken."""
    if Client().report_bad(node, reason):
        click.echo(f"{node} answered the head's probe, so it stays in service.")
    else:
        click.echo(f"{node} did not answer the head's probe. It gets no new work until it is heard from.")


@click.group()
def blacklist() -> None:
    """Nodes that get no work until an admin says so."""


@blacklist.command("add")
@several_nodes_argument
@click.option("--comment", required=True, help="Why, for everyone to see.")
def blacklist_add(names: list[str], comment: str) -> None:
    """Put nodes on it (admins). Their running tasks finish."""
    Client().blacklist_add(names, comment)


@blacklist.command("remove")
@several_nodes_argument
def blacklist_remove(names: list[str]) -> None:
    """Take nodes off it (admins)."""
    Client().blacklist_remove(names)


@blacklist.command("list")
@json_option
def blacklist_list(as_json: bool) -> None:
    """Show it."""
    bans = Client().blacklist()
    if as_json:
        print_json(bans)
    else:
        print_table(
            ["node", "since", "by", "comment"],
            [(ban.node, clock(ban.at), ban.by, ban.comment) for ban in bans],
        )


def _wait_until(client: Client, nodes: Sequence[NodeView], done: Callable[[NodeView], bool]) -> None:
    names = {node.name for node in nodes}
    while not all(done(node) for node in client.nodes() if node.name in names):
        time.sleep(0.25)


def _facts(node: NodeView) -> tuple[object, ...]:
    if not (facts := node.facts):
        return ()
    system = f"{facts.sysname} {facts.release} {facts.version}"
    labels = ",".join(f"{key}={value}" for key, value in node.labels.items())
    return (
        system,
        facts.machine,
        facts.cpus,
        facts.mhz,
        format_size(facts.memory),
        facts.gpus,
        labels,
        node.hours,
        node.comment,
    )


def _remarks(node: NodeView) -> str:
    remarks = [
        node.trouble,
        "blacklisted" if node.blacklisted else "",
        *(f"drained by {drain.by or drain.owner}: {drain.reason}" for drain in node.drains),
        f"works {node.hours}" if node.obstacle == "outside its hours" else "",
        f"belongs to {node.engine}" if node.engine else "",
    ]
    return "; ".join(filter(None, remarks))
