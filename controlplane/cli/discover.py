"""Machines that asked to boot, and are not in the inventory."""

import time
from pathlib import Path

import click

from controlplane.boot.discovery import Stranger, journal, strangers
from controlplane.boot.ledger import LEDGER, Ledger
from controlplane.cli.output import clock, json_option, notice, print_json
from controlplane.model.errors import MusterError
from controlplane.model.machines import Cluster
from controlplane.model.units import parse_duration
from controlplane.provision.host import require_root

DNSMASQ = Path("/run/muster-dnsmasq")  # while its unit runs


@click.command()
@click.option("--since", default="24h", show_default=True, metavar="DURATION", help="How far back to look.")
@json_option
def discover(since: str, as_json: bool) -> None:
    """List unknown machines that asked to boot, as inventory lines to paste. Run it on the head."""
    start = max(0, time.time() - parse_duration(since))
    require_root("muster discover")
    if not LEDGER.exists() or not (cluster := (ledger := Ledger()).get(Cluster)):
        raise MusterError("this machine is not a cluster's head; run `muster discover` there, after site.yml")
    if not cluster.network or not DNSMASQ.exists():
        raise MusterError("the head is not listening; set `muster_discover: true` on it, and run site.yml")
    found = strangers(journal(start), cluster, {node.machine.mac for node in ledger.nodes().values()})
    if as_json:
        print_json(found)
    elif found:
        click.echo("\n".join(map(inventory_line, found)))
    else:
        notice(f"no unknown machine has asked to boot in the last {since}; boot one from the network")


def inventory_line(stranger: Stranger) -> str:
    remark = f"{stranger.firmware}, asked at {clock(stranger.last_seen)}"
    if not stranger.address:
        return f'    # muster_network has no free address for "{stranger.mac}" ({remark})'
    return (
        f'    {stranger.name}: {{ansible_host: {stranger.address}, muster_mac: "{stranger.mac}"}}  # {remark}'
    )
