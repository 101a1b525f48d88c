"""A diskless node goes back once, and an install ends."""

import asyncio
import random
import time

import pytest

from controlplane.boot import power, service
from controlplane.boot.choices import ATTEMPTS, choose, is_overdue
from controlplane.boot.office import BootSettings, Office
from controlplane.model.errors import MusterError
from controlplane.model.imaging import Arming, Imaging, Trial
from tests.boot.rack import CLUSTER, MACHINES, NEW, OLD


@pytest.mark.parametrize("seed", range(20))
def test_whenever_a_node_boots_it_gets_an_unproven_image_only_in_time_and_only_so_often(seed):
    chance = random.Random(seed)
    installing = Imaging(machine=MACHINES["disk"], armed=Arming(image=NEW, until=50))
    trying = Imaging(machine=MACHINES["memory"], current=OLD, trial=Trial(image=NEW, deadline=50))
    moments = sorted(chance.uniform(0, 100) for _ in range(chance.randint(2, 10)))
    in_time = sum(moment <= 50 for moment in moments)
    for node, usual, most in ((installing, None, ATTEMPTS), (trying, OLD, 1)):
        tries = min(most, in_time)
        assert [choose(node, now).image for now in moments] == [NEW] * tries + [usual] * (
            len(moments) - tries
        )
    assert not is_overdue(trying, 1000)


@pytest.fixture
def office(tmp_path):
    office = Office(BootSettings(host="127.0.0.1", state=tmp_path))
    office.ledger.describe(CLUSTER, MACHINES.values())
    return office


def watch(office, **trial):
    with office.ledger.changing("memory") as node:
        node.trial = Trial(image=NEW, **trial)
    for _ in range(2):
        asyncio.run(service.end_overdue_trials(office))
    return office.ledger.node("memory").phases


@pytest.mark.parametrize(
    ("left", "booted", "abandoned", "cycles"),
    [(-1, True, False, 1), (600, True, False, 0), (-1, False, False, 0), (-1, True, True, 0)],
)
def test_only_a_node_that_is_still_on_trial_past_the_deadline_is_cycled_and_once(
    office, monkeypatch, left, booted, abandoned, cycles
):
    orders = []
    monkeypatch.setattr(power, "power", lambda *order, **options: orders.append((*order, options)))
    watch(office, deadline=time.time() + left, booted=booted, abandoned=abandoned)
    assert orders == [("memory", "cycle", {"network_boot": True})] * cycles


def test_a_node_that_cannot_be_cycled_is_reported(office, monkeypatch):
    def fail(*order, **options):
        raise MusterError("the BMC does not answer")

    monkeypatch.setattr(power, "power", fail)
    _, last = watch(office, deadline=0, booted=True)
    assert (last.name, last.detail) == ("needs a reset", "the BMC does not answer")
