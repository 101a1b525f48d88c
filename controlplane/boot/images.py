"""A folder of images. The controller builds into one, and the head serves another."""

import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path

import msgspec

from controlplane.boot.ledger import Ledger
from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.model.images import MANIFEST, ROOT, Image
from controlplane.model.units import format_size
from controlplane.system.files import sync

HEAD_IMAGES = Path("/var/lib/muster/images")
# Another playbook may be about to use an image that nothing refers to yet.
GRACE = 86400.0


def stored_images(store: Path = HEAD_IMAGES) -> list[Image]:
    """The newest first."""
    images = []
    for path in store.glob(f"[0-9a-f]*/{MANIFEST}"):
        try:
            images.append(msgspec.json.decode(path.read_bytes(), type=Image))
        except msgspec.DecodeError as error:
            raise MusterError(f"{path}: {error}; remove that image's folder, and build it again") from None
    return sorted(images, key=lambda image: -image.built_at)


def pick_image(reference: str, images: Iterable[Image]) -> Image:
    """The newest image of that name, or the one whose id starts so."""
    known = {image.id: image for image in images}.values()
    wanted = reference.lower().removeprefix("sha256:")
    if named := [image for image in known if image.name == wanted]:
        return max(named, key=lambda image: image.built_at)
    matches = [image for image in known if image.id.startswith(wanted)]
    if len(matches) > 1:
        raise BadInput(f"{len(matches)} images have an id that starts with {reference!r}; give more of it")
    if not matches:
        raise BadInput(
            f"no image {reference!r} has been built; {suggest(wanted, {image.name for image in known})}"
        )
    return matches[0]


@contextmanager
def adding(image: Image, store: Path) -> Iterator[Path]:
    """A folder for the image's files. It appears in the store whole, and safe on disk, or not at all."""
    store.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=store) as work:
        (draft := Path(work, image.id)).mkdir()
        yield draft
        (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(image)))
        draft.chmod(0o755)
        for path in draft.iterdir():
            path.chmod(0o444)
        sync(*draft.iterdir(), draft)
        if not (store / image.id).exists():  # another playbook may have sent it meanwhile
            draft.rename(store / image.id)
        sync(store)


def receive(source: Path, store: Path = HEAD_IMAGES) -> None:
    """Copy in an image's folder, and check the copy against its digests."""
    image = msgspec.json.decode((source / MANIFEST).read_bytes(), type=Image)
    with adding(image, store) as draft:
        if (free := shutil.disk_usage(store).free) < 2 * image.size:
            raise MusterError(
                f"{store} has {format_size(free)} free, too little for the image {image.name} "
                f"({format_size(image.size)}) with room to spare; make space there"
            )
        for name, digest in {ROOT: image.id, **image.boot_files}.items():
            with shutil.copyfile(source / name, draft / name).open("rb") as copy:
                if file_digest(copy, "sha256").hexdigest() != digest:
                    raise MusterError(
                        f"{name} of the image {image.short_id} does not match its digest; "
                        "remove that image's folder where it came from, and build it again"
                    )


def discard(image: Image, store: Path) -> None:
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=store) as bin_:
        (store / image.id).rename(Path(bin_, image.id))


def images_in_use(ledger: Ledger) -> set[str]:
    """Those that a machine runs, may go back to or is about to get, and each name's last approved one."""
    used = set()
    for node in ledger.nodes().values():
        used |= {node.current, node.previous, *(due.image for due in (node.trial, node.armed) if due)}
    verdicts = sorted(ledger.verdicts().values(), key=lambda verdict: verdict.at)
    used |= set({verdict.name: verdict.image for verdict in verdicts if verdict.approved}.values())
    return {image for image in used if image}


def images_to_keep(ledger: Ledger, store: Path = HEAD_IMAGES) -> set[str]:
    """Also the newest of each that the inventory names, which may await its rollout or have failed it."""
    kept, stored = images_in_use(ledger), stored_images(store)
    for reference in filter(None, {node.machine.image for node in ledger.nodes().values()}):
        with suppress(BadInput):
            kept.add(pick_image(reference, stored).id)
    return kept


def unused_images(keep: Collection[str], store: Path = HEAD_IMAGES) -> list[Image]:
    arrived_before = time.time() - GRACE
    return [
        image
        for image in stored_images(store)
        if image.id not in keep and (store / image.id).stat().st_mtime < arrived_before
    ]
