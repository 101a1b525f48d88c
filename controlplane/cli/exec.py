"""`muster exec`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from controlplane.cli.nodes import nodes_argument
from controlplane.cli.output import json_option, notice, print_json, printable
from controlplane.cli.sources import Sources, reads_inventory
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.nodes import NODE_NAME
from controlplane.model.units import counted, parse_duration, parse_size
from controlplane.provision.bundle import sites_config
from controlplane.provision.progress import folded

if TYPE_CHECKING:
    from controlplane.remote.fanout import Answer

NOT_FOUND = 127


@click.command()
@nodes_argument
@click.argument("command", nargs=-1, required=True)
@click.option("-l", "--user", metavar="NAME", help="Log in to this account.")
@click.option(
    "-F", "--ssh-config", type=click.Path(exists=True, dir_okay=False), help="Instead of ~/.ssh/config."
)
@click.option("--parallel", type=click.IntRange(1, 128), default=32, show_default=True, help="Nodes at once.")
@click.option("--timeout", default="10m", show_default=True, help="For each node's command. 0 is none.")
@click.option("--max-output", default="256K", show_default=True, help="Kept of each stream of each node.")
@json_option
@reads_inventory
def exec(
    names: list[str],
    command: tuple[str, ...],
    user: str | None,
    ssh_config: str | None,
    parallel: int,
    timeout: str,
    max_output: str,
    as_json: bool,
    sources: Sources,
) -> None:
    """Run a command on nodes over SSH, with your own rights.

    Put -- before the command. It meets no shell, so write a pipeline as sh -c '...'. In a site's folder the
    inventory says how to connect, and its groups can stand for nodes.
    """
    from controlplane.remote.fanout import Fanout  # Fabric is slow to import
    from controlplane.remote.route import Login

    fanout = Fanout(command, parallel, parse_duration(timeout), parse_size(max_output))
    login_of: Callable[[str], Login] = Login
    if sources.paths or sites_config():
        paths = sources.find()
        from controlplane.remote.inventory import Logins

        logins = Logins(paths, sources.vault_ids)
        names, login_of = logins.expand(names), logins.login
    elif os.environ.get("MUSTER_DIR") and not ssh_config:
        raise BadInput("a local cluster's nodes are all this machine, and have no SSH; run it here")
    elif odd := [name for name in names if not re.fullmatch(NODE_NAME, name)]:
        raise BadInput(f"{odd[0]!r} is not the name of a node; write them as in n[1-4,7]")

    def as_asked(name: str) -> Login:
        # Of two accounts ssh takes the first, and of two files the last.
        login = login_of(name)
        options = [*(["-l", user] if user else []), *login.options]
        return replace(login, options=options + (["-F", ssh_config] if ssh_config else []))

    answers = fanout.run(list(dict.fromkeys(names)), as_asked)
    if as_json:
        print_json([{"node": node, **asdict(answer)} for node, answer in answers.items()])
    else:
        _print_folded(answers)
    if failed := [node for node, answer in answers.items() if answer.failure]:
        if " " in command[0] and answers[failed[0]].exit_code == NOT_FOUND:
            notice("the command meets no shell; write it as separate words, or as sh -c '...'")
        raise MusterError(f"it failed on {len(failed)} of {counted(len(answers), 'node')}: {folded(failed)}")


def _print_folded(answers: Mapping[str, "Answer"]) -> None:
    from controlplane.remote.fanout import alike

    for answer, nodes in alike(answers).items():
        count = f" ({len(nodes)})" if len(nodes) > 1 else ""
        failure = f": {printable(answer.failure)}" if answer.failure else ""
        click.secho(f"== {folded(nodes)}{count}{failure}", bold=True, fg="red" if failure else None)
        for text in filter(None, (answer.stdout, answer.stderr)):
            # A node's output must neither drive the terminal nor pass for another's heading.
            lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
            click.echo("\n".join(f"   {printable(line.expandtabs())}" for line in lines))
