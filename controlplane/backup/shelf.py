"""The folder that holds a head's backups.

muster-backups/TIME/manifest.json   what the backup consists of, with digests
muster-backups/TIME/files.tar.gz    every file and folder; the large files are empty here
muster-backups/large/DIGEST         their contents, which the backups share
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Annotated

import msgspec
import psutil
from msgspec import Meta, Struct

from controlplane.model.errors import BadInput, MusterError

FORMAT = 1
SHELF, MANIFEST, ARCHIVE, LARGE = "muster-backups", "manifest.json", "files.tar.gz", "large"
IN_MEMORY = ("tmpfs", "ramfs", "devtmpfs")

Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Large(Struct, frozen=True, array_like=True):
    digest: Digest
    size: int
    modified: int  # with the inode, this tells the next backup that the file has not changed
    inode: int


class Manifest(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    cluster: str
    state: str  # the head's setting
    lineage: str  # the same for a head and for all that are restored from it
    epoch: int
    taken_at: float
    longest_lease: float  # that the head might grant afterwards
    archive: Digest
    large: dict[str, Large]  # by name in the archive


class _Versioned(Struct):
    format: int


class Damaged(MusterError):
    def __init__(self, path: Path, fault: object) -> None:
        super().__init__(f"{path}: {fault}; this backup is damaged, so remove that and use another")


class Backup(Struct, frozen=True):
    folder: Path
    manifest: Manifest

    @classmethod
    def read(cls, folder: Path) -> "Backup":
        try:
            text = (folder / MANIFEST).read_bytes()
            if (found := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
                raise MusterError(f"{folder} has format {found}, and this Muster knows {FORMAT}; upgrade it")
            return cls(folder, msgspec.json.decode(text, type=Manifest))
        except (FileNotFoundError, msgspec.DecodeError) as error:
            raise Damaged(folder, f"its manifest cannot be read ({error})") from None

    def files(self) -> dict[Path, str]:
        """All that it needs beside its manifest, with their digests."""
        shared = {self.large(file.digest): file.digest for file in self.manifest.large.values()}
        return {self.folder / ARCHIVE: self.manifest.archive} | shared

    def large(self, digest: str) -> Path:
        return self.folder.parent / LARGE / digest

    def verify(self) -> None:
        for path, digest in self.files().items():
            if not path.exists():
                raise Damaged(self.folder, f"{path} is missing")
            with path.open("rb") as file:
                if file_digest(file, "sha256").hexdigest() != digest:
                    raise Damaged(path, "it does not match its digest")


def find_backup(typed: Path) -> Backup:
    """That very backup, or the newest in that place."""
    if (typed / MANIFEST).exists():
        return Backup.read(typed.resolve())
    if backups := all_backups(typed):
        return backups[-1]
    raise BadInput(f"there is no backup in {typed}; name the folder that holds {SHELF}, or one backup in it")


def all_backups(place: Path) -> list[Backup]:
    """The oldest first."""
    return _in_order(map(Backup.read, _folders(place / SHELF if (place / SHELF).exists() else place)))


class Shelf:
    def __init__(self, place: Path) -> None:
        self.folder = place / SHELF
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if (status := self.folder.stat()).st_uid != os.geteuid() or status.st_mode & 0o077:
            raise MusterError(
                f"others could read {self.folder}, and a backup holds the cluster's keys; give it to root "
                "with mode 0700 (NFS needs no_root_squash for that, and CIFS dir_mode=0700)"
            )
        (self.folder / LARGE).mkdir(mode=0o700, exist_ok=True)

    def backups(self) -> list[Backup]:
        """A damaged one must not stand in the way of the next."""
        found = []
        for folder in _folders(self.folder):
            with suppress(Damaged):
                found.append(Backup.read(folder))
        return _in_order(iter(found))

    def prune(self, keep: int | None = None) -> None:
        """Also clears away after a backup that was cut short."""
        backups = self.backups()
        while keep and len(backups) > keep:
            folder = backups.pop(0).folder
            folder.rename(folder.with_name(f".{folder.name}"))
        for draft in self.folder.glob(".[0-9]*Z"):
            shutil.rmtree(draft)
        needed = {file.digest for backup in backups for file in backup.manifest.large.values()}
        for path in (self.folder / LARGE).iterdir():
            if path.name not in needed:
                path.unlink()


def check_elsewhere(place: Path, own: list[Path]) -> None:
    """A mount point with nothing mounted is on the head's own disk, and so is refused too."""
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    device, real = place.stat().st_dev, place.resolve()
    kind = next((mounts[path] for path in (real, *real.parents) if path in mounts), "")
    if kind in IN_MEMORY or any(path.stat().st_dev == device for path in own if path.exists()):
        raise BadInput(
            f"{place} is on this machine's own {'memory' if kind in IN_MEMORY else 'disk'}, and would be "
            "lost with it; mount another machine's folder there, or pass --on-this-machine"
        )


def _folders(shelf: Path) -> list[Path]:
    """Unlike a glob, this does not take a folder that is closed for an empty one."""
    return [path for path in shelf.iterdir() if path.name[0].isdigit() and path.name.endswith("Z")]


def _in_order(backups: Iterator[Backup]) -> list[Backup]:
    return sorted(backups, key=lambda backup: (backup.manifest.epoch, backup.manifest.taken_at))
