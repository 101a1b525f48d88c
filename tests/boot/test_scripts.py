"""What firmware is told to boot, and who can use up an install or a trial."""

import socket
import time

import pytest

from controlplane.boot.ipxe import local_boot
from controlplane.machine import enrol
from controlplane.model.imaging import Trial
from tests.boot.rack import ADDRESSES, HEAD, NEW, OLD

pytestmark = pytest.mark.root


@pytest.mark.parametrize("mac", ["52-54-00-00-00-0a", "52:54:00:00:00:0C", "52-54-00-99-99-99", "nonsense"])
def test_a_machine_that_is_not_armed_boots_from_its_disk(rack, mac):
    assert rack.curl("disk", f"/boot/{mac}") == (200, local_boot())


def test_a_failing_install_is_tried_three_times_and_each_is_recorded(rack):
    rack.arm("disk")
    scripts = [rack.script("disk") for _ in range(5)]
    assert ["muster.mode=install" in script for script in scripts] == [True, True, True, False, False]
    assert scripts[-1] == local_boot()
    assert rack.phases("disk") == ["network boot"] * 3 + ["gave up"]


def test_an_arming_that_has_run_out_installs_nothing(rack):
    rack.arm("disk", seconds=-1)
    assert rack.script("disk") == local_boot()
    assert rack.ledger.node("disk").armed is None


def test_the_command_line_tells_a_node_who_it_is_and_whom_to_trust(rack):
    rack.set("memory", current=OLD)
    assert (
        f" muster.mode=memory muster.image={OLD} muster.size=4 muster.head={HEAD} muster.ip=10.99.0.3/24 "
        f"muster.mac=52:54:00:00:00:0b muster.ca={rack.digest} muster.scratch={2**30} panic=10 quiet "
    ) in rack.script("memory")


def test_a_trial_image_is_booted_once(rack):
    rack.set("memory", current=OLD, trial=Trial(image=NEW, deadline=time.time() + 600))
    assert [NEW in rack.script("memory") for _ in range(3)] == [True, False, False]
    assert OLD in rack.script("memory")
    assert rack.phases("memory") == ["trial boot", "going back"]


@pytest.mark.parametrize("host", ["n0", "desk", "leased"])
def test_no_other_machine_can_use_up_an_attempt(rack, host):
    rack.arm("disk")
    assert "only disk itself" in rack.script("disk", host)
    assert rack.ledger.node("disk").armed.attempts == 0


def test_a_user_on_the_running_node_cannot_use_up_its_trial(rack):
    rack.set("memory", current=OLD, trial=Trial(image=NEW, deadline=time.time() + 600))
    with rack.hosts["memory"].inside(), socket.create_server((ADDRESSES["memory"], 22)):
        assert "memory is running" in rack.script("memory")
    assert NEW in rack.script("memory")


def test_with_proxy_dhcp_firmware_may_ask_from_any_address_but_another_machines(rack):
    rack.serve(proxy=True)
    rack.arm("disk")
    assert "only disk itself" in rack.script("disk", "desk")
    assert "muster.ip=10.99.0.2/24" in rack.script("disk", "leased")


@pytest.mark.parametrize(("current", "why"), [(None, "not installed"), ("c" * 64, "lacks its image")])
def test_a_diskless_node_with_nothing_to_boot_is_told_why_and_asks_again(rack, current, why):
    rack.set("memory", current=current)
    assert why in (script := rack.script("memory"))
    assert "goto ask" in script


def test_only_images_are_served(rack):
    assert rack.curl("disk", f"/images/{OLD}/root.squashfs") == (200, "root")
    for path in (
        f"{OLD}/../../ca/key.pem",
        f"{OLD}/..%2f..%2fca%2fkey.pem",
        "../ca/key.pem",
        f"{OLD}/absent",
    ):
        assert rack.curl("disk", f"/images/{path}")[0] == 404


def test_a_phase_is_taken_from_the_nodes_root_alone_and_stays_one_line_of_text(rack):
    assert rack.curl("disk", "/phase?name=installed", b"")[0] == 403
    with rack.hosts["disk"].inside():
        enrol.report(HEAD, "failed", "no\nroom \x1b[2J")
    assert [(phase.name, phase.detail) for phase in rack.ledger.node("disk").phases] == [
        ("failed", "no room [2J")
    ]


def test_an_installer_that_refuses_the_disk_is_not_booted_again(rack):
    rack.arm("disk")
    with rack.hosts["disk"].inside():
        enrol.report(HEAD, "refused", "the disk is not blank")
    assert rack.script("disk") == local_boot()
