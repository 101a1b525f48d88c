"""Looking at a disk, and giving it Muster's partitions, file systems and boot loader."""

import fcntl
import json
import os
import shutil
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from controlplane.machine.disks import Content, Disk, Refused
from controlplane.model.errors import MusterError

MIB = 2**20
ESP_SIZE = 300 * MIB  # the least that FAT32 allows on a disk with 4 KiB sectors, rounded up
OVERHEAD = ESP_SIZE + 3 * MIB
BIOS_BOOT, ESP, LINUX = "21686148-6449-6E6F-744E-656564454649", "uefi", "linux"
# The third partition takes the second name once its file system is whole.
UNFINISHED, FINISHED = "muster-unfinished", "muster"
OWNERS = uuid.UUID("6d757374-6572-4000-8000-000000000001")

GRUB = Path("/usr/lib/grub")
GRUB_SCRIPT = Path("/usr/share/muster/grub.cfg")
GRUB_PREFIX = "(,gpt3)/muster/grub"  # on whichever disk the firmware started
GRUB_MODULES = ("part_gpt", "ext2", "normal", "linux", "loadenv", "probe", "test", "echo", "sleep", "reboot")


def run(*command: str | Path, text: str = "", accept: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace")
    if done.returncode not in accept:
        raise MusterError(f"{command[0]} failed: {' '.join((done.stderr or done.stdout).split())[-400:]}")
    return done.stdout


def devices() -> list[Disk]:
    listing = run("lsblk", "--json", "--bytes", "--nodeps", "--output", ",".join(Disk.__struct_fields__))
    return msgspec.json.decode(listing, type=dict[str, list[Disk]])["blockdevices"]


@contextmanager
def locked(disk: Disk) -> Iterator[None]:
    """Keeps udev off, which would have the kernel drop and find the partitions again after each write."""
    with Path(disk.path).open("rb") as device:
        fcntl.flock(device, fcntl.LOCK_EX)
        yield


def content(disk: Disk, owner: str) -> Content:
    """Blank means no signature anywhere, and only zeros at both ends: raw data has no signature."""
    partitions = _partitions(disk)
    if len(partitions) == 3 and (name := partitions[2].get("name")) in (UNFINISHED, FINISHED):
        if uuid.UUID(partitions[2]["uuid"]) != _mark(owner):
            return "another node's"
        return "own" if name == FINISHED else "unfinished"
    with Path(disk.path).open("rb") as device:
        ends = device.read(MIB)
        device.seek(max(disk.size - MIB, 0))
        ends += device.read(MIB)
    signatures = run("wipefs", "--no-act", "--noheadings", disk.path)
    return "foreign" if signatures or ends.strip(b"\0") else "blank"


def erase(disk: Disk, owner: str) -> None:
    """The first write marks the disk as the owner's, so that an install that is cut short can be repeated."""
    table = f"""label: gpt
        size=1MiB, type={BIOS_BOOT}, name=muster-bios
        size={ESP_SIZE // MIB}MiB, type={ESP}, name=muster-esp
        type={LINUX}, name={UNFINISHED}, uuid={_mark(owner)}
    """
    run("sfdisk", "--wipe=always", "--wipe-partitions=always", disk.path, text=table)
    run("partx", "--update", disk.path)
    run("mkfs.ext4", "-q", "-F", "-m", "1", "-L", "muster", _partition(disk, 3))
    run("sfdisk", "--no-reread", "--no-tell-kernel", "--part-label", disk.path, "3", FINISHED)


def repair(disk: Disk) -> None:
    run("partx", "--update", disk.path)
    try:
        run("e2fsck", "-p", _partition(disk, 3), accept=(0, 1, 2))
    except MusterError as error:
        remedy = "repair it by hand, or give it up with --wipe-state and this node's name"
        raise Refused(f"the file system of {disk} is damaged; {remedy}. {error}") from None


@contextmanager
def mounted(disk: Disk, place: Path) -> Iterator[None]:
    run("mount", "-t", "ext4", _partition(disk, 3), place)
    try:
        yield
    finally:
        run("umount", place)


def add_boot_loader(disk: Disk, root: Path) -> None:
    """For BIOS and for UEFI, each with its modules built in. UEFI finds it with no entry in NVRAM."""
    folder = root / "muster/grub"
    folder.mkdir(exist_ok=True)
    shutil.copyfile(GRUB_SCRIPT, folder / "grub.cfg")
    shutil.copyfile(GRUB / "i386-pc/boot.img", folder / "boot.img")
    for target, name, driver in (("i386-pc", "core.img", "biosdisk"), ("x86_64-efi", "core.efi", "efi_gop")):
        run("grub-mkimage", "-O", target, "-p", GRUB_PREFIX, "-o", folder / name, driver, *GRUB_MODULES)
    esp = _partition(disk, 2)
    run("mkfs.fat", "-F", "32", "-n", "MUSTER", esp)
    run("mmd", "-i", esp, "::/EFI", "::/EFI/BOOT")
    run("mcopy", "-i", esp, folder / "core.efi", "::/EFI/BOOT/BOOTX64.EFI")
    setup = GRUB / "i386-pc/grub-bios-setup"
    run(setup, "--directory", folder, "--device-map", os.devnull, "--no-rs-codes", disk.path)
    run("sync", esp, disk.path)


def _mark(owner: str) -> uuid.UUID:
    return uuid.uuid5(OWNERS, owner)


def _partitions(disk: Disk) -> list[dict[str, Any]]:
    table = run("sfdisk", "--json", disk.path, accept=(0, 1))
    return json.loads(table)["partitiontable"].get("partitions", []) if "partitiontable" in table else []


def _partition(disk: Disk, number: int) -> str:
    return f"{disk.path}{'p' if disk.path[-1].isdigit() else ''}{number}"
