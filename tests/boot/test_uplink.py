"""The role's rules, in a real kernel: a node, the head, and a machine outside."""

import socket
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import jinja2
import pytest
import yaml

from tests.boot.wire import Host

pytestmark = pytest.mark.root
ROLE = Path(__file__).parents[2] / "roles/muster_uplink"
HEAD, NODE, HEAD_OUTSIDE, OUTSIDER, BMC = "10.99.0.1", "10.99.0.2", "10.99.1.1", "10.99.1.2", "10.99.2.2"


@pytest.fixture(scope="module")
def site():
    with ExitStack() as processes:
        hosts = {"head": (head := Host(processes))}
        for name, address in {"node": NODE, "outsider": OUTSIDER, "bmc": BMC}.items():
            head.add_bridge(f"to-{name}", router := f"{address[:-1]}1")
            hosts[name] = head.neighbour(f"to-{name}", name, address)
            hosts[name].ip(f"route add 10.99.0.0/16 via {router}")
        plan = {"interface": "to-node", "uplink": "to-outsider", "cluster": {"network": "10.99.0.0/24"}}
        defaults = yaml.safe_load((ROLE / "defaults/main.yml").read_text())
        rules = jinja2.Template((ROLE / "templates/uplink.nft.j2").read_text()).render(
            muster_plan=plan, **defaults
        )
        head.run("sysctl", "net.ipv4.ip_forward=1", check=True)
        for _ in range(2):
            head.run("nft", "--file", "-", input=f"{rules}\n", check=True)
        yield SimpleNamespace(**hosts)


def seen_as(caller, callee, address, port):
    """The address that a connection seems to come from, if it gets through."""
    with callee.inside():
        server = socket.create_server((address, port))
    with server, caller.inside():
        try:
            with socket.create_connection((address, port), timeout=0.3), server.accept()[0] as connection:
                return connection.getpeername()[0]
        except TimeoutError:
            return None


def test_a_node_reaches_out_under_the_heads_address(site):
    assert seen_as(site.node, site.outsider, OUTSIDER, 443) == HEAD_OUTSIDE


def test_nothing_is_forwarded_in_or_to_the_heads_other_networks(site):
    assert seen_as(site.outsider, site.node, NODE, 22) is None
    assert seen_as(site.outsider, site.bmc, BMC, 443) is None
    assert seen_as(site.node, site.bmc, BMC, 443) is None


def test_the_clusters_services_are_for_nodes_and_the_heads_ssh_for_everyone(site):
    assert seen_as(site.node, site.head, HEAD, 7622) == NODE
    assert seen_as(site.outsider, site.head, HEAD, 7622) is None
    assert seen_as(site.outsider, site.head, HEAD_OUTSIDE, 2049) is None
    assert seen_as(site.outsider, site.head, HEAD_OUTSIDE, 22) == OUTSIDER
