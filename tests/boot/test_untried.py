"""A change reaches nodes that boot only after the canaries have passed with it."""

import pytest
from msgspec.structs import replace

from controlplane.boot.ledger import Ledger
from controlplane.boot.root_keys import keys_in
from controlplane.model.imaging import Arming
from controlplane.model.machines import Account, Cluster, Machine

NAMES = ("n1", "n2", "blank")
CLUSTER = Cluster(
    name="c", head="n0", addresses={name: f"192.0.2.{n}" for n, name in enumerate(("n0", *NAMES), 1)}
)


def describe(ledger, slots, **cluster):
    machines = [Machine(name=name, boot="diskless", nanny={"slots": slots}) for name in NAMES]
    ledger.describe(replace(CLUSTER, **cluster), machines)


def slots(ledger):
    return [ledger.description(name).machine.nanny["slots"] for name in NAMES]


@pytest.fixture
def ledger(tmp_path):
    describe(ledger := Ledger(tmp_path / "ledger.db"), 1)
    for name in NAMES[:2]:
        with ledger.changing(name) as node:
            node.current = "a" * 64
    return ledger


def test_each_node_keeps_the_last_settings_that_were_released_to_it(ledger):
    describe(ledger, 2)
    describe(ledger, 3)
    assert slots(ledger) == [1, 1, 3]
    ledger.release(["n1"])
    describe(ledger, 4)
    assert slots(ledger) == [3, 1, 4]
    ledger.release(NAMES)
    assert slots(ledger) == [4, 4, 4]


def test_users_are_held_back_and_roots_keys_are_not(ledger):
    describe(ledger, 1, users=(Account("cy", 2003),), root_keys=("new",))
    assert (ledger.description("n1").users, ledger.description("n1").cluster.root_keys) == ((), ("new",))


def test_a_node_that_moves_or_is_installed_again_gets_the_newest(ledger):
    describe(ledger, 2, addresses=CLUSTER.addresses | {"n1": "192.0.2.99"})
    assert slots(ledger) == [2, 1, 2]
    with ledger.changing("n2") as node:
        node.armed = Arming(image="a" * 64, until=0)
    assert slots(ledger) == [2, 2, 2]


def test_the_keys_that_open_root_keep_their_restrictions(tmp_path):
    (ssh := tmp_path / ".ssh").mkdir()
    (ssh / "authorized_keys").write_bytes(b'# ada\r\n\r\nfrom="192.0.2.9" ssh-ed25519 AAAAa\r\n')
    (ssh / "id_ed25519.pub").write_text("ssh-ed25519 AAAAb\n")
    (ssh / "id_ed25519").write_text("private\n")
    assert keys_in(ssh) == ['from="192.0.2.9" ssh-ed25519 AAAAa', "ssh-ed25519 AAAAb"]
