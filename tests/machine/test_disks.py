import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.machine.disks import Disk, Refused, choose, keeps_state
from controlplane.model.imaging import Arming
from controlplane.model.machines import DiskChoice

TB = 10**12
DATA = Disk(path="/dev/sda", size=8 * TB, serial="ZA1 DATA", wwn="0x5000c500a1b2c3d4", tran="sata")
SYSTEM = Disk(path="/dev/nvme0n1", size=TB, serial="S4EWNX0N", wwn="eui.0025385b01234567", tran="nvme")
STICK = Disk(path="/dev/sdb", size=TB // 30, serial="STICK", tran="usb")
NOT_BUILT_IN = [
    STICK,
    Disk(path="/dev/sdc", size=TB, rm=True),
    Disk(path="/dev/sdd", size=TB, ro=True, serial="LOCKED"),
    Disk(path="/dev/sde", size=0),
    Disk(path="/dev/sr0", size=TB, type="rom"),
    Disk(path="/dev/loop0", size=TB, type="loop"),
    Disk(path="/dev/zram0", size=TB),
]


def arming(**wipes):
    return Arming(image="", until=0, **wipes)


@pytest.mark.parametrize(
    ("choice", "disk"),
    [
        (DiskChoice(serial="S4EWNX0N"), SYSTEM),
        (DiskChoice(serial=" s4ewnx0n "), SYSTEM),
        (DiskChoice(serial="ZA1_DATA"), DATA),
        (DiskChoice(serial="stick"), STICK),
        (DiskChoice(wwn="0025385B01234567"), SYSTEM),
        (DiskChoice(wwn="nvme-eui.0025385b01234567"), SYSTEM),
        (DiskChoice(wwn="0X5000C500A1B2C3D4"), DATA),
        (DiskChoice(wwn="naa.5000c500a1b2c3d4"), DATA),
        (DiskChoice(wwn="wwn-0x5000c500a1b2c3d4"), DATA),
        (DiskChoice(wwn="50:00:c5:00:a1:b2:c3:d4"), DATA),
    ],
)
def test_every_spelling_of_a_serial_or_wwn_finds_its_disk(choice, disk):
    assert choose([DATA, SYSTEM, *NOT_BUILT_IN], choice) == disk


def test_the_only_disk_is_the_only_built_in_one():
    assert choose([*NOT_BUILT_IN, SYSTEM], DiskChoice(only=True)) == SYSTEM


@pytest.mark.parametrize(
    ("devices", "choice", "reason"),
    [
        ([DATA, SYSTEM], DiskChoice(only=True), "there are 2 built-in disks"),
        (NOT_BUILT_IN, DiskChoice(only=True), "there are 0 built-in disks"),
        ([SYSTEM], DiskChoice(serial="S4EW"), "no disk has the serial S4EW"),
        (NOT_BUILT_IN, DiskChoice(serial=" "), "no disk has"),
        (NOT_BUILT_IN, DiskChoice(wwn="0x"), "no disk has"),
        ([SYSTEM], DiskChoice(), "no disk has"),
        (NOT_BUILT_IN, DiskChoice(serial="LOCKED"), "read-only"),
        ([DATA, Disk(path="/dev/sdf", size=TB, wwn=DATA.wwn)], DiskChoice(wwn=DATA.wwn), "two paths"),
        (
            [SYSTEM, Disk(path="/dev/nvme0n2", size=TB, serial="S4EWNX0N")],
            DiskChoice("S4EWNX0N"),
            "give a wwn",
        ),
    ],
)
def test_doubt_is_refused_with_a_list_of_the_disks(devices, choice, reason):
    with pytest.raises(Refused, match=reason) as refusal:
        choose(devices, choice)
    assert str(devices[0]) in str(refusal.value)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.permutations([DATA, SYSTEM, *NOT_BUILT_IN]), st.text("S4EWNX0s4ewnx _", max_size=9))
def test_no_order_of_the_disks_and_no_near_miss_picks_another_disk(devices, serial):
    assert choose(devices, DiskChoice(serial="S4EWNX0N")) == SYSTEM
    if serial.strip().upper() != "S4EWNX0N":
        with pytest.raises(Refused):
            choose(devices, DiskChoice(serial=serial))


@pytest.mark.parametrize("content", ["foreign", "another node's"])
def test_what_is_not_this_nodes_is_erased_only_when_that_was_confirmed(content):
    for unconfirmed in (arming(), arming(wipe_state=True)):
        with pytest.raises(Refused, match="--wipe-disk"):
            keeps_state(SYSTEM, content, unconfirmed)
    assert not keeps_state(SYSTEM, content, arming(wipe_disk=True))


def test_a_nodes_own_state_is_given_up_only_when_that_very_thing_was_confirmed():
    assert keeps_state(SYSTEM, "own", arming())
    assert keeps_state(SYSTEM, "own", arming(wipe_disk=True))
    assert not keeps_state(SYSTEM, "own", arming(wipe_state=True))
