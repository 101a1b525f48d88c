"""`muster discover`. test_dnsmasq.py holds that the log is read as dnsmasq writes it."""

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.boot.discovery import MOST, strangers
from controlplane.cli.discover import inventory_line
from controlplane.model.machines import Cluster


def cluster(network="10.0.0.0/24", gateway=None, **addresses):
    return Cluster(
        name="test", head="head", addresses={"head": "10.0.0.1"} | addresses, network=network, gateway=gateway
    )


def asking(*macs, vendor=""):
    for number, mac in enumerate(macs):
        yield number, f"{number} vendor class: PXEClient:Arch:00000{vendor}"
        yield number, f"{number} DHCPDISCOVER(eth1) {mac} ignored"


def mac(number):
    return f"52:54:00:00:{number.to_bytes(2).hex(':')}"


def test_pasted_lines_go_on_from_the_last_node_in_the_order_of_asking():
    known = cluster(node08="10.0.0.18", gateway="10.0.0.20")
    found = strangers(asking(mac(0x1122), mac(1), mac(0x1122)), known, ())
    assert yaml.safe_load("\n".join(map(inventory_line, found))) == {
        "node09": {"ansible_host": "10.0.0.19", "muster_mac": "52:54:00:00:11:22"},
        "node10": {"ansible_host": "10.0.0.21", "muster_mac": "52:54:00:00:00:01"},
    }
    assert (found[0].first_seen, found[0].last_seen) == (0, 2)


def test_gaps_are_filled_last_and_a_full_network_is_said_to_be_full():
    found = strangers(asking(*map(mac, range(5))), cluster("10.0.0.0/29", n1="10.0.0.5"), ())
    assert [each.address for each in found] == ["10.0.0.6", "10.0.0.2", "10.0.0.3", "10.0.0.4", None]
    assert inventory_line(found[-1]).lstrip().startswith("# muster_network has no free address")


def test_a_flood_of_machines_is_cut_to_the_latest():
    found = strangers(asking(*map(mac, range(3 * MOST))), cluster(), ())
    assert (len(found), found[-1].mac) == (MOST, mac(3 * MOST - 1))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text())
def test_nothing_that_a_stranger_writes_reaches_the_inventory(text):
    forged = asking(mac(1), vendor=f"{text}\n0 DHCPDISCOVER(eth1) {mac(2)} ignored")
    assert strangers(forged, cluster(), ()) == strangers(asking(mac(1)), cluster(), ())
