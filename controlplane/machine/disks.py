"""Which of a machine's disks may be written. Every doubt is a refusal."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.imaging import Arming
from controlplane.model.machines import DiskChoice
from controlplane.model.units import format_size

# "unfinished" is this node's own, from an install that was cut short before it held anything.
Content = Literal["blank", "unfinished", "own", "another node's", "foreign"]


class Refused(MusterError):
    """Nothing was written, and another attempt would end the same way."""


class Disk(Struct, frozen=True, kw_only=True):
    """A row of lsblk."""

    path: str
    size: int
    type: str = "disk"
    serial: str | None = None
    wwn: str | None = None
    model: str | None = None
    tran: str | None = None
    rm: bool = False
    ro: bool = False

    @property
    def is_storage(self) -> bool:
        """An empty card reader has no size, and a disk in memory is none."""
        return self.type == "disk" and self.size > 0 and not re.match(r"/dev/z?ram", self.path)

    @property
    def is_built_in(self) -> bool:
        return not (self.rm or self.ro or self.tran == "usb")

    def __str__(self) -> str:
        facts = [
            format_size(self.size),
            self.model and self.model.strip(),
            self.serial and f"serial {self.serial.strip()}",
            self.wwn and f"wwn {self.wwn}",
            "read-only" if self.ro else not self.is_built_in and "removable",
        ]
        return f"{self.path} ({', '.join(fact for fact in facts if fact)})"


def matching(devices: Sequence[Disk], choice: DiskChoice) -> list[Disk]:
    disks = [disk for disk in devices if disk.is_storage]
    if serial := _serial(choice.serial):
        return [disk for disk in disks if _serial(disk.serial) == serial]
    if wwn := _wwn(choice.wwn):
        return [disk for disk in disks if _wwn(disk.wwn) == wwn]
    return [disk for disk in disks if choice.only and disk.is_built_in]


def choose(devices: Sequence[Disk], choice: DiskChoice) -> Disk:
    found = matching(devices, choice)
    if len(found) == 1 and not found[0].ro:
        return found[0]
    label = f"the serial {choice.serial}" if choice.serial else f"the wwn {choice.wwn}"
    if len(found) == 1:
        problem = f"the disk with {label} is read-only; unlock it, or name another in muster_disk"
    elif choice.only:
        problem = f"muster_disk says `only`, and there are {len(found)} built-in disks; give a serial or wwn"
    elif not found:
        problem = f"no disk has {label}; correct muster_disk"
    elif choice.serial and len({_wwn(disk.wwn) for disk in found}) > 1:
        problem = f"{len(found)} disks have {label}; give a wwn in muster_disk"
    else:
        problem = f"{len(found)} devices have {label}, as with two paths to one disk; leave one connected"
    seen = "; ".join(str(disk) for disk in devices if disk.is_storage) or "none"
    raise Refused(f"{problem}. Disks: {seen}")


def keeps_state(disk: Disk, content: Content, arming: Arming) -> bool:
    """Whether the install keeps the disk's file system. Otherwise it may erase the disk."""
    if content == "own":
        return not arming.wipe_state
    if content in ("blank", "unfinished") or arming.wipe_disk:
        return False
    whose = "data that is not Muster's" if content == "foreign" else "another node's or cluster's install"
    raise Refused(
        f"{disk} holds {whose}; if that may be erased, install with --wipe-disk and this node's name"
    )


def _serial(text: str | None) -> str:
    """udev writes a serial number's inner spaces as underscores."""
    return "_".join((text or "").casefold().split())


def _wwn(text: str | None) -> str:
    bare = re.sub(r"^(wwn-|nvme-)?(0x|naa\.|eui\.|uuid\.)?", "", (text or "").strip().casefold())
    return re.sub(r"[:\s-]", "", bare)
