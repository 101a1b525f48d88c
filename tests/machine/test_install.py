"""The installer's writing, on loop devices."""

import os
from pathlib import Path

import pytest

from controlplane.machine import install, partitions
from controlplane.machine.disks import Refused
from controlplane.machine.partitions import MIB, run
from controlplane.model.imaging import Arming
from controlplane.model.machines import Cluster, Description, Machine
from tests.machine.disk_kit import FILES, make_image

pytestmark = pytest.mark.root


class Bay:
    def __init__(self, file, image):
        self.file, self.image, self.devices = file, image, []

    def insert(self, size=1200 * MIB, sector=512):
        run("truncate", "--size", str(size), self.file)
        path = run("losetup", "--find", "--show", "--partscan", f"--sector-size={sector}", self.file).strip()
        self.devices.append(path)
        self.disk = next(disk for disk in partitions.devices() if disk.path == path)

    def install(self, cluster="lab", node="n1", **wipes):
        description = Description(
            cluster=Cluster(name=cluster, head="n0", addresses={}), machine=Machine(name=node)
        )
        return install.written(
            self.disk, description, Arming(image=self.image.name, until=0, **wipes), self.image
        )

    def sectors_changed(self):
        """Written and discarded, by the kernel's count."""
        run("sync", self.disk.path)
        counts = Path("/sys/block", Path(self.disk.path).name, "stat").read_text().split()
        return counts[6], counts[13]


@pytest.fixture
def bay(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{FILES}:{os.environ['PATH']}")
    monkeypatch.setattr(partitions, "GRUB_SCRIPT", FILES / "grub.cfg")
    bay = Bay(tmp_path / "disk", make_image(tmp_path, "a"))
    yield bay
    for path in bay.devices:
        run("losetup", "--detach", path)


@pytest.mark.parametrize("sector", [512, 4096])
def test_a_blank_disk_gets_the_image_and_a_boot_loader_for_both_kinds_of_firmware(bay, sector):
    bay.insert(sector=sector)
    with bay.install() as root:
        assert run("muster-disk", "choose", root).strip() == bay.image.name
    assert "GRUB" in run("head", "--bytes=512", bay.disk.path)
    assert "BOOTX64" in run("mdir", "-i", f"{bay.disk.path}p2", "::/EFI/BOOT")
    kernel = f"/muster/images/{bay.image.name}/vmlinuz"
    assert run("grub-fstest", f"{bay.disk.path}p3", "cat", kernel) == "vmlinuz of a"


def test_a_reinstall_keeps_the_state_unless_it_is_given_up(bay):
    bay.insert()
    with bay.install() as root:
        (root / "thesis").touch()
        machine_id = (root / "muster/machine-id").read_text()
    with bay.install(wipe_disk=True) as root:
        assert (root / "thesis").exists()
        assert (root / "muster/machine-id").read_text() == machine_id
    with bay.install(wipe_state=True) as root:
        assert not (root / "thesis").exists()


def of_another_node(bay):
    with bay.install(node="n2"):
        pass


def of_another_cluster(bay):
    with bay.install(cluster="theirs"):
        pass


def file_system(bay):
    run("mkfs.ext4", "-q", bay.disk.path)


def partition_table(bay):
    run("sfdisk", bay.disk.path, text="label: dos\n,\n")


def raw_data(bay):
    run("dd", f"of={bay.disk.path}", "seek=2457000", "conv=fsync", text="the end of a database")


@pytest.mark.parametrize(
    "fill", [of_another_node, of_another_cluster, file_system, partition_table, raw_data]
)
def test_a_disk_with_other_data_is_unchanged_until_its_wipe_is_confirmed(bay, fill):
    bay.insert()
    fill(bay)
    before = bay.sectors_changed()
    with pytest.raises(Refused, match="--wipe-disk"), bay.install(wipe_state=True):
        pass
    assert bay.sectors_changed() == before
    with bay.install(wipe_disk=True):
        pass
    assert bay.sectors_changed() != before
    assert partitions.content(bay.disk, "lab/n1") == "own"


def test_a_disk_that_is_too_small_stays_blank(bay):
    bay.insert(size=800 * MIB)
    with pytest.raises(Refused, match="too small"), bay.install():
        pass
    assert partitions.content(bay.disk, "lab/n1") == "blank"


def test_a_reinstall_that_would_not_fit_leaves_the_old_image(bay):
    bay.insert()
    with bay.install() as root:
        run("fallocate", "--length", "700M", root / "results")
    with pytest.raises(Refused, match="the files kept"), bay.install():
        pass
    assert bay.image.name in run("grub-fstest", f"{bay.disk.path}p3", "cat", "/muster/grubenv")


def test_a_damaged_file_system_is_not_taken_for_an_empty_one(bay):
    bay.insert()
    with bay.install():
        pass
    run("dd", "if=/dev/zero", f"of={bay.disk.path}p3", "bs=4k", "count=1", "conv=fsync")
    with pytest.raises(Refused, match="damaged"), bay.install():
        pass


@pytest.mark.parametrize("step", ["mkfs.ext4", "mount", "mkfs.fat"])
def test_an_install_that_was_cut_short_is_finished_by_another(bay, monkeypatch, step):
    def cut(*command, **options):
        if command[0] == step:
            raise InterruptedError
        return run(*command, **options)

    bay.insert()
    with monkeypatch.context() as patch:
        patch.setattr(partitions, "run", cut)
        with pytest.raises(InterruptedError), bay.install():
            pass
    with bay.install() as root:
        assert run("muster-disk", "choose", root).strip() == bay.image.name
