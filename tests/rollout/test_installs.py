"""The steps of install.yml on the head, with the real ledger and roster, and the boot service's own rules."""

import time

import pytest
from msgspec.structs import replace

from controlplane.boot.choices import choose, finish_install
from controlplane.boot.ledger import Ledger
from controlplane.model.errors import BadInput
from controlplane.model.imaging import Verdict
from controlplane.model.machines import Cluster, DiskChoice, Machine
from controlplane.model.nodes import REIMAGE
from controlplane.rollout import gate
from controlplane.rollout.install_stages import Install, stage
from controlplane.rollout.installer import AT_ONCE, Installer
from tests.local_cluster import until

OLD, NEW = "a" * 64, "b" * 64
# n1 has a nanny, and the others have never been heard.
MACHINES = {
    name: Machine(name=name, boot="disk", disk=DiskChoice(serial=f"S-{name}"))
    for name in ("n1", *(f"b{number}" for number in range(1, 41)))
}


class Rack:
    def __init__(self, ledger, client):
        self.ledger, self.client = ledger, client

    def run(self, **options):
        """A new run of the playbook."""
        return Installer(self.ledger, self.client, **options)

    def start(self, *names, **options):
        """Up to where the power is switched. Returns the nodes for which it would be."""
        wave, _ = self.run(**options).admit(dict.fromkeys(names, NEW))
        self.client.expect(list(wave))
        self.client.drain(list(wave), "being installed", REIMAGE)
        return self.run(**options).arm(list(wave), 600)

    def boot(self, name, *phases):
        with self.ledger.changing(name) as node:
            choice = choose(node, time.time())
            if "installed" in phases:
                finish_install(node)
        for phase in (choice.phase, *phases):
            self.ledger.note(name, *phase.split(": ", 1))

    def stage(self, name, later=0):
        return self.run(clock=lambda: time.time() + later).stages([name])[name]

    def is_drained(self, name):
        return any(node.drains for node in self.client.nodes() if node.name == name)


@pytest.fixture
def rack(new_cluster, tmp_path):
    ledger = Ledger(tmp_path / "ledger.db")
    ledger.describe(Cluster(name="test", head="n0", addresses={}), MACHINES.values())
    with ledger.changing("n1") as node:
        node.current = OLD
    return Rack(ledger, new_cluster.start(nodes=1).client)


def test_an_installed_node_is_left_alone_unless_the_install_is_fresh_and_so_is_its_disk(rack):
    assert rack.run().select(["n1", "b1"]) == (["b1"], ["n1"])
    assert rack.run(fresh=True).select(["n1", "b1"]) == (["n1", "b1"], [])
    with pytest.raises(BadInput, match="n1 is named for a wipe"):
        rack.run(wipe_state=["n1"]).select(["n1", "b1"])


def test_the_proposal_names_each_disk_and_a_wipe_goes_only_to_the_node_named(rack):
    text = rack.run(wipe_disk=["b2"]).proposal({"b1": NEW, "b2": NEW}, {NEW: "compute"}, MACHINES)
    _, first, second = text.splitlines()
    assert ("S-b1" in first, "ERASING" in first) == (True, False)
    assert ("S-b2" in second, "ERASING" in second) == (True, True)
    rack.start("b1", "b2", wipe_disk=["b2"])
    assert [rack.ledger.node(name).armed.wipe_disk for name in ("b1", "b2")] == [False, True]


def test_two_canaries_go_first_and_the_rest_in_waves_once_the_image_is_approved(rack):
    blank = [name for name in MACHINES if name != "n1"]
    assert rack.start(*blank) == ["b1", "b2"]
    assert rack.start(*blank[2:]) == []
    gate.approve(rack.ledger, Verdict(image=NEW, name="compute", approved=True, at=0, report=""))
    assert rack.start(*blank[2:]) == blank[2 : 2 + AT_ONCE]


def test_a_second_run_does_not_cut_an_install_that_is_under_way(rack):
    rack.start("b1", "b2")
    rack.boot("b1", "installing")
    assert rack.start("b1", "b2") == ["b2"]
    rack.boot("b1", "installed")
    assert rack.run().select(["b1"]) == (["b1"], [])
    assert (rack.start("b1"), rack.stage("b1").name) == ([], "booting")
    assert "has not registered" in rack.stage("b1", later=3600).failure


def test_a_node_that_never_boots_is_disarmed_in_time_and_gives_up_its_place_as_a_canary(rack):
    rack.start("b1", "b2")
    assert rack.stage("b1", later=590).name == "armed"
    assert "did not ask to boot" in rack.stage("b1", later=610).failure
    assert rack.ledger.node("b1").armed is None
    assert rack.run().conclude([], ["b1"]) == []
    assert rack.start("b3") == ["b3"]


def test_a_node_goes_back_to_work_after_a_refusal_but_not_after_its_disk_was_written(rack):
    rack.start("n1", fresh=True)
    rack.boot("n1", "installing", "refused: it holds data")
    assert rack.stage("n1").failure == "the installer refused: it holds data"
    assert rack.run().conclude([], ["n1"]) == ["n1"]
    assert not rack.is_drained("n1")
    assert rack.run().select(["n1"]) == ([], ["n1"])

    rack.start("n1", fresh=True)
    rack.boot("n1", "installing", "failed: the disk is gone")
    assert "the disk is gone" in rack.stage("n1").failure
    assert rack.run().conclude([], ["n1"]) == []
    assert rack.is_drained("n1")

    # It was not fit for work before this attempt, so a harmless failure does not make it so.
    assert rack.start("n1") == ["n1"]
    rack.boot("n1", "failed: the download is corrupt")
    assert rack.run().conclude([], ["n1"]) == []


def test_the_nanny_from_before_an_install_is_not_taken_for_the_new_one(rack):
    rack.start("n1", fresh=True)
    rack.boot("n1", "installed")
    install, node = rack.ledger.get(Install, "n1"), rack.ledger.node("n1")
    view, installed_at = replace(rack.client.nodes()[0], image=NEW), node.phases[-1].at
    stages = [stage(install, node, replace(view, seen_at=installed_at + after), 0) for after in (-1, 1)]
    assert [reached.name for reached in stages] == ["booting", "registered"]


def test_a_node_that_lost_power_just_before_it_said_installed_is_known_by_its_nanny(rack, monkeypatch):
    nodes = rack.client.nodes
    monkeypatch.setattr(rack.client, "nodes", lambda: [replace(view, image=NEW) for view in nodes()])
    rack.start("n1", fresh=True)
    rack.boot("n1", "installing")
    until(lambda: nodes()[0].seen_at > rack.ledger.node("n1").phases[-1].at)
    assert rack.stage("n1").name == "installing"  # it has not enrolled, so that is the former nanny

    with rack.ledger.changing("n1") as node:
        node.armed.enrolled = "its keys"
    rack.ledger.note("n1", "enrolled")
    until(lambda: rack.stage("n1").name == "registered")
    assert (rack.ledger.node("n1").current, rack.ledger.node("n1").armed) == (NEW, None)
