"""Built images. Each is a folder that never changes, named by the SHA-256 of its file system."""

import os
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from controlplane.model.errors import BadInput, MusterError, suggest

ROOT, MANIFEST = "root.squashfs", "manifest.json"


def store() -> Path:
    return Path(os.environ.get("MUSTER_IMAGES") or "/var/cache/muster/images").absolute()


class Image(Struct, frozen=True, kw_only=True):
    """An image's manifest."""

    format: Literal[1] = 1
    id: str
    name: str
    parent: str | None
    recipe: str  # the digest of all that it was built from
    release: str
    machine: str
    built_at: float
    size: int
    packages: dict[str, str]
    python_packages: dict[str, str]

    @property
    def short_id(self) -> str:
        return self.id[:12]

    @property
    def root(self) -> Path:
        return store() / self.id / ROOT


def built_images() -> list[Image]:
    """The newest first."""
    images = []
    for path in store().glob(f"[0-9a-f]*/{MANIFEST}"):
        try:
            images.append(msgspec.json.decode(path.read_bytes(), type=Image))
        except msgspec.DecodeError as error:
            raise MusterError(f"{path}: {error}; remove that image's folder, and build it again") from None
    return sorted(images, key=lambda image: -image.built_at)


def find_image(reference: str) -> Image:
    """The newest image of that name, or the one whose id starts so."""
    images = built_images()
    wanted = reference.lower().removeprefix("sha256:")
    if named := [image for image in images if image.name == wanted]:
        return named[0]
    matches = [image for image in images if image.id.startswith(wanted)]
    if len(matches) > 1:
        raise BadInput(f"{len(matches)} images have an id that starts with {reference!r}; give more of it")
    if not matches:
        raise BadInput(
            f"no image {reference!r} has been built; {suggest(wanted, {image.name for image in images})}"
        )
    return matches[0]
