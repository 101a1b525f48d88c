"""What a change of the inventory does to a node's record."""

import pytest
from msgspec.structs import replace

from controlplane.boot.ledger import Ledger
from controlplane.model.imaging import Arming
from controlplane.model.machines import DiskChoice
from tests.boot.rack import CLUSTER, MACHINES, NEW, OLD


@pytest.mark.parametrize(
    ("change", "installed", "armed"),
    [
        ({"kernel_options": "quiet"}, True, True),
        ({"disk": DiskChoice(serial="DATA")}, True, False),
        ({"mac": "52:54:00:00:00:99"}, True, False),
        ({"boot": "diskless"}, False, False),
        ({"boot": "adopted"}, False, False),
    ],
)
def test_an_arming_holds_for_one_disk_and_an_install_for_one_way_to_boot(tmp_path, change, installed, armed):
    ledger, changed = Ledger(tmp_path / "ledger.db"), replace(MACHINES["disk"], **change)
    ledger.describe(CLUSTER, [MACHINES["disk"]])
    with ledger.changing("disk") as node:
        node.current, node.armed = OLD, Arming(image=NEW, until=0, wipe_disk=True)
    assert ledger.describe(CLUSTER, [changed])
    node = ledger.node("disk")
    assert (node.machine, bool(node.current), bool(node.armed)) == (changed, installed, armed)
