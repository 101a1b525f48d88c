"""Taking a backup."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from controlplane.backup.archive import Archive, writing
from controlplane.backup.layout import DATABASE, HEAD, HOST_KEYS_PART, IMAGES, Layout
from controlplane.backup.shelf import ARCHIVE, LARGE, MANIFEST, Backup, Manifest, Shelf
from controlplane.backup.snapshot import copy_database, snapshot
from controlplane.boot.images import images_in_use
from controlplane.boot.ledger import LEDGER, Ledger
from controlplane.head.epochs import Superseded
from controlplane.head.store import Store
from controlplane.model.backups import PARTS
from controlplane.model.epochs import Epoch
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.settings import HeadSettings
from controlplane.provision.files import file_digest
from controlplane.system.files import sync

BOOT = LEDGER.parent.name


def take_backup(settings: HeadSettings, layout: Layout, place: Path, keep: int) -> Backup:
    if not (layout.state / DATABASE).exists():
        raise BadInput(f"there is no head's database in {layout.state}; take the backup on the head")
    os.umask(0o077)
    with _alone(layout.state), snapshot(layout.state) as (copy, settled):
        taken_at, epoch = time.time(), _epoch_in(copy / DATABASE)
        shelf, lineage = Shelf(place), hashlib.sha256(epoch.secret.encode()).hexdigest()[:16]
        earlier = shelf.backups()
        _check_own(earlier, lineage, epoch)
        shelf.prune()
        name = datetime.fromtimestamp(taken_at, UTC).strftime("%Y%m%dT%H%M%S.%f")[:-3] + "Z"
        (draft := shelf.folder / f".{name}").mkdir()
        try:
            known = earlier[-1].manifest.large if earlier else {}
            with writing(draft / ARCHIVE, shelf.folder / LARGE, known) as archive:
                _add_head(archive, layout, copy, settled)
                _add_the_rest(archive, layout, scratch=copy)
            manifest = Manifest(
                cluster=settings.cluster,
                state=settings.state,
                lineage=lineage,
                epoch=epoch.number,
                taken_at=taken_at,
                longest_lease=settings.planned_lease,
                archive=file_digest(draft / ARCHIVE),
                large=archive.large,
            )
            (draft / MANIFEST).write_bytes(msgspec.json.encode(manifest))
            sync(draft / ARCHIVE, draft / MANIFEST, draft, shelf.folder / LARGE)
            draft.rename(shelf.folder / name)
            sync(shelf.folder)
        except BaseException:
            with suppress(OSError):
                shelf.prune()
            raise
        shelf.prune(keep)
    return Backup(shelf.folder / name, manifest)


@contextmanager
def _alone(state: Path) -> Iterator[None]:
    with (state / "backup.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MusterError("another backup is being taken; wait for it") from None
        yield


def _epoch_in(database: Path) -> Epoch:
    with closing(Store(database)) as store:
        epoch = store.document(Epoch)
    if not epoch:
        raise MusterError("the head has not run since Muster was upgraded; start it first")
    if epoch.superseded:
        raise MusterError(str(Superseded()))
    return epoch


def _check_own(earlier: list[Backup], lineage: str, epoch: Epoch) -> None:
    """A blank head, or one that was replaced, would push out the very backups that matter."""
    for backup in earlier:
        if backup.manifest.lineage != lineage:
            raise MusterError(
                f"{backup.folder.parent} has the backups of another head, of the cluster "
                f"{backup.manifest.cluster}; restore from them, move them away, or choose another folder"
            )
        if backup.manifest.epoch > epoch.number:
            raise MusterError(
                f"{backup.folder} is from a head that has replaced this one; switch this one off"
            )


def _add_head(archive: Archive, layout: Layout, copy: Path, settled: list[Path]) -> None:
    archive.add(layout.state.resolve(), HEAD)
    archive.add(copy / DATABASE, f"{HEAD}/{DATABASE}")
    for folder in sorted(filter(Path.is_dir, copy.iterdir())):
        archive.add_tree(folder, f"{HEAD}/{folder.name}")
    for folder in settled:
        archive.add_tree(folder, f"{HEAD}/{folder.relative_to(layout.state)}")


def _add_the_rest(archive: Archive, layout: Layout, scratch: Path) -> None:
    if (ledger := layout.root / BOOT / LEDGER.name).exists():
        copy_database(ledger, scratch / ledger.name)
        archive.add(ledger.parent, BOOT)
        archive.add(scratch / ledger.name, f"{BOOT}/{ledger.name}")
        for path in sorted(ledger.parent.iterdir()):
            if not path.name.startswith(ledger.name):
                (archive.add_tree if path.is_dir() else archive.add)(path, f"{BOOT}/{path.name}")
        archive.add(layout.root / IMAGES, IMAGES)
        for image in sorted(images_in_use(Ledger(scratch / ledger.name))):
            archive.add_tree(layout.root / IMAGES / image, f"{IMAGES}/{image}")
    for part in PARTS:
        if Path(part.path).parts[0] not in (HEAD, BOOT, IMAGES):
            archive.add_tree(layout.root / part.path, part.path)
    for key in sorted(layout.host_keys.glob("ssh_host_*")) if layout.host_keys else ():
        archive.add(key.resolve(), f"{HOST_KEYS_PART}/{key.name}")
