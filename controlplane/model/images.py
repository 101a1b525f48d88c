"""A built image: a folder that never changes, named by the SHA-256 of its file system."""

from typing import Literal

from msgspec import Struct

ROOT, MANIFEST = "root.squashfs", "manifest.json"
KERNEL, INITRD = "vmlinuz", "initrd.img"


class Image(Struct, frozen=True, kw_only=True):
    """Its manifest."""

    format: Literal[1] = 1
    id: str
    name: str
    parent: str | None
    recipe: str  # the digest of its definition and its ancestors'
    muster: str  # the digest of the Muster in it, if it has one
    release: str
    machine: str
    built_at: float
    bootstrapped_at: float  # when its eldest ancestor was fetched from Debian
    size: int
    boot_files: dict[str, str]  # the digests of the kernel and the initrd, which lie beside the file system
    packages: dict[str, str]
    python_packages: dict[str, str]
    reasons: dict[str, str]  # why each Debian package is there

    @property
    def short_id(self) -> str:
        return self.id[:12]
