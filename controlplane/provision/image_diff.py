"""What changed from one image to another."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from controlplane.model.images import Image
from controlplane.provision.image_store import folder_of

FILES = "files.json"  # beside a manifest on the controller; the head does without it


class File(NamedTuple):
    content: str  # a digest, or where a link leads
    access: str  # its kind, mode and owners
    package: str  # the Debian package that brought it, if any


class Change(Struct, frozen=True):
    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        if self.before and self.after:
            return f"~ {self.name} {self.before} -> {self.after}"
        return f"{'+' if self.after else '-'} {self.name} {self.after or self.before}"


class FileChange(Struct, frozen=True):
    path: str
    change: str  # added, removed, changed, or a change of mode or owner
    with_package: str | None  # the changed package that accounts for it


def package_changes(old: Image, new: Image) -> list[Change]:
    """Debian's, then Python's, then Muster itself. This needs only the manifests."""
    python = [{f"{name} (Python)": v for name, v in image.python_packages.items()} for image in (old, new)]
    muster = [{"Muster's code": image.muster[:12]} if image.muster else {} for image in (old, new)]
    return [*_changes(old.packages, new.packages), *_changes(*python), *_changes(*muster)]


def file_changes(old: Image, new: Image) -> list[FileChange]:
    before, after = (
        msgspec.json.decode((folder_of(image) / FILES).read_bytes(), type=dict[str, File])
        for image in (old, new)
    )
    packages = {change.name for change in _changes(old.packages, new.packages)}
    changes = []
    for path in sorted(before.keys() | after.keys()):
        if change := _file_change(before.get(path), after.get(path)):
            package = (after.get(path) or before[path]).package
            changes.append(FileChange(path, change, package if package in packages else None))
    return changes


def _changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    names = sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
    return [Change(name, old.get(name), new.get(name)) for name in names]


def _file_change(old: File | None, new: File | None) -> str | None:
    if not old or not new:
        return "added" if new else "removed"
    if old.content != new.content:
        return "changed"
    return f"{old.access} -> {new.access}" if old.access != new.access else None
