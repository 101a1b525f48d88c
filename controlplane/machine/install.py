"""The installer. The initrd runs it in the image that it has fetched and verified."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from controlplane.machine import enrol, partitions
from controlplane.machine.disk import record
from controlplane.machine.disks import Disk, Refused, choose, keeps_state, matching
from controlplane.machine.partitions import run
from controlplane.model.errors import MusterError
from controlplane.model.imaging import Arming
from controlplane.model.machines import Description, DiskChoice
from controlplane.model.units import format_size
from controlplane.system.files import write_whole

SPARE = 256 * 2**20  # beside each image, as muster-disk asks
IMAGES = 3  # the current one, the previous one and a trial
QUIET, PATIENCE = 3.0, 60.0  # seconds without a new disk, and seconds for the right one to appear
REPORTED = 3  # an exit status, which the initrd knows


def install(head: str, ca_digest: str, image: str, folder: Path) -> None:
    description, arming = enrol.orders(head, ca_digest)
    if arming.image != image:
        raise MusterError(f"this node booted the image {image}, and has since been armed for {arming.image}")
    disk = find_disk(description.machine.disk or DiskChoice())
    _tell(head, "installing", str(disk))
    with written(disk, description, arming, folder) as root:
        state = root / "var/lib/muster"
        state.mkdir(parents=True, exist_ok=True)
        enrolled = enrol.enrol(state, head, ca_digest)
        write_whole(state / "machine.json", msgspec.json.encode(enrolled).decode(), 0o600)
        # This empties the journal, which GRUB cannot read. From here on, a power cut costs nothing.
        run("mount", "-o", "remount,ro", root)
        enrol.installed(state, head)


def find_disk(choice: DiskChoice) -> Disk:
    """Controllers announce their disks one by one, and the first to come is not yet the only one."""
    seen: list[Disk] = []
    started = changed = time.monotonic()
    while True:
        run("udevadm", "settle")
        now = time.monotonic()
        if (devices := partitions.devices()) != seen:
            seen, changed = devices, now
        elif now - changed >= QUIET and (matching(seen, choice) or now - started >= PATIENCE):
            return choose(seen, choice)
        time.sleep(1)


@contextmanager
def written(disk: Disk, description: Description, arming: Arming, folder: Path) -> Iterator[Path]:
    """The disk's file system, once it boots the image in `folder`. A refusal comes before any change."""
    owner = f"{description.cluster.name}/{description.machine.name}"
    room = (folder / "root.squashfs").stat().st_size + SPARE
    root = Path(tempfile.mkdtemp())  # not one that cleans up, which could empty a disk that stayed mounted
    with partitions.locked(disk):
        if keeps_state(disk, partitions.content(disk, owner), arming):
            partitions.repair(disk)
        elif disk.size < (needed := IMAGES * room + partitions.OVERHEAD):
            raise Refused(
                f"{disk} is too small: {IMAGES} images need {format_size(needed)}; name a larger one"
            )
        else:
            partitions.erase(disk, owner)
        with partitions.mounted(disk, root):
            _make_room(disk, root, room)
            record(root, description.machine)
            run("muster-disk", "format", root, arming.image, folder)
            partitions.add_boot_loader(disk, root)
            yield root
    root.rmdir()


def _make_room(disk: Disk, root: Path, room: int) -> None:
    """Remove the images of an earlier install, if the new one then fits."""
    old = [path for part in ("images", "overlays", "draft") if (path := root / "muster" / part).exists()]
    held = sum(int(line.split()[0]) for line in run("du", "-sB1", *old).splitlines()) if old else 0
    if (free := shutil.disk_usage(root).free + held) < room:
        raise Refused(
            f"the image needs {format_size(room)}, and the files kept on {disk} leave {format_size(free)}; "
            "remove some, or give them all up with --wipe-state and this node's name"
        )
    (root / "muster/grubenv").unlink(missing_ok=True)
    run("rm", "-rf", *old)


def _tell(head: str, phase: str, detail: str) -> None:
    print(f"muster: {phase} {detail}", flush=True)
    enrol.report(head, phase, detail)


def main(head: str, ca_digest: str, image: str, folder: str) -> int:
    try:
        install(head, ca_digest, image, Path(folder))
    except (MusterError, OSError) as error:
        _tell(head, "refused" if isinstance(error, Refused) else "failed", str(error))
        return REPORTED
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
