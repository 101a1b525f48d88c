"""A task's directory: what goes in before it starts, and what comes out."""

import os
import stat
from pathlib import Path

from msgspec import Struct

from controlplane.model.errors import MusterError
from controlplane.model.jobs import Input
from controlplane.model.orders import Order
from controlplane.nanny.boards import Folder
from controlplane.system.files import expand, fingerprint, matches, readable, unpack, walk

Signature = tuple[int, ...]


class InputChanged(MusterError):
    def __init__(self, path: str) -> None:
        super().__init__(f"the input {path} changed after the job was submitted; submit it again")


class ThroughLink(MusterError):
    def __init__(self, link: str) -> None:
        super().__init__(
            f"an earlier step's output or a checkpoint belongs inside {readable(link)}, which is a link "
            "to an input's original; give the two different names"
        )


class Harvest(Struct):
    missing: list[str]  # declared, and not made
    undeclared: list[str]  # made, and not declared
    has_files: bool


class Workdir:
    def __init__(self, order: Order, folder: Folder, node: str) -> None:
        self._order, self._folder, self._node = order, folder, node
        self._staged: dict[str, Signature] = {}
        self.path = order.in_place or folder.work

    def stage(self) -> None:
        if self._order.in_place or not (self._order.inputs or self._order.has_upstream):
            return
        self.check_links()
        root = Path(self.path)
        for number, item in enumerate(self._order.inputs):
            target = root / item.name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source := self._linked(item):
                target.symlink_to(source)
            else:
                (unpacked,) = self._unpack(self._folder.bundle(number)).iterdir()
                _move(unpacked, target)
        if self._folder.upstream.exists():
            overlay(self._unpack(self._folder.upstream), root)
        self._staged = {name: _signature(status) for name, status in walk(root)}

    def check_links(self) -> None:
        """Before the task and after it, since a link shows the original as it is at each moment."""
        for item in self._order.inputs:
            if source := self._linked(item):
                if item.fingerprint and fingerprint(Path(source)) != item.fingerprint:
                    raise InputChanged(source)
                if not item.fingerprint and changed_since(Path(source), self._order.submitted_at):
                    raise InputChanged(source)

    def harvest(self) -> Harvest:
        """Lists what travels in the folder's `outputs`."""
        if self._order.in_place or not (self._order.outputs or os.listdir(self.path)):
            return Harvest([], [], False)
        root = Path(self.path)
        made = {name: status for name, status in walk(root) if self._is_new(name, status)}
        missing, chosen = [], dict(made)
        if self._order.rank:
            chosen = {}
        elif self._order.outputs is not None:
            chosen = {}
            for wanted in self._order.outputs:
                names = matches(root, wanted.pattern)
                found = expand(root, names)
                if names != [os.path.normpath(wanted.pattern)]:
                    # `*.dat` is not meant to bring the inputs back.
                    found = {name: status for name, status in found.items() if name in made}
                chosen |= found
                missing += [] if found or wanted.optional else [wanted.pattern]
        self._bring_targets(chosen, made)
        if chosen:
            self._folder.outputs.write_bytes(b"".join(os.fsencode(name) + b"\0" for name in sorted(chosen)))
        left = [
            name for name, status in made.items() if name not in chosen and not stat.S_ISDIR(status.st_mode)
        ]
        return Harvest(missing, sorted(map(readable, left)), bool(chosen))

    def _bring_targets(self, chosen: dict[str, os.stat_result], made: dict[str, os.stat_result]) -> None:
        """A link to something that the task made should still lead there once both have travelled."""
        root, names = Path(self.path).resolve(), list(chosen)
        for name in names:
            if not stat.S_ISLNK(chosen[name].st_mode) or name not in made:
                continue
            link = root / name
            target = Path(os.path.normpath(link.parent / link.readlink()))
            if target.is_relative_to(root) and (inside := str(target.relative_to(root))) in made:
                if link.readlink().is_absolute():
                    link.unlink()
                    link.symlink_to(os.path.relpath(target, link.parent))
                found = expand(root, [inside])
                names += found.keys() - chosen.keys()
                chosen |= found

    def _is_new(self, name: str, status: os.stat_result) -> bool:
        return not stat.S_ISSOCK(status.st_mode) and self._staged.get(name) != _signature(status)

    def _linked(self, item: Input) -> str | None:
        if item.fingerprint:
            return item.path
        return (
            None
            if item.bundle
            else next((copy.path for copy in item.copies if copy.node == self._node), None)
        )

    def _unpack(self, bundle: Path) -> Path:
        unpacked = bundle.with_suffix(".unpacked")
        unpack(bundle, unpacked)
        bundle.unlink()
        return unpacked


def changed_since(path: Path, moment: float) -> bool:
    """For a file on this node's own disk, whose times come from this node's clock."""
    statuses = [path.stat(), *(status for _, status in (walk(path) if path.is_dir() else ()))]
    return any(status.st_ctime > moment for status in statuses)


def overlay(source: Path, target: Path) -> None:
    """Moves a folder's contents over another's. It replaces a link, and never writes through one."""
    merges = [(source, target)]
    for from_folder, into in merges:
        from_folder.chmod(0o700)
        for entry in list(from_folder.iterdir()):
            place = into / entry.name
            if entry.is_symlink() or not entry.is_dir():
                entry.replace(place)
            elif place.is_symlink():
                raise ThroughLink(str(place.relative_to(target)))
            elif place.is_dir():
                place.chmod(place.stat().st_mode | 0o700)
                merges.append((entry, place))
            else:
                place.unlink(missing_ok=True)
                _move(entry, place)


def _move(source: Path, target: Path) -> None:
    mode = stat.S_IMODE(source.stat().st_mode)
    # A folder must be writable to get a new parent.
    source.chmod(mode | 0o200)
    source.rename(target)
    target.chmod(mode)


def _signature(status: os.stat_result) -> Signature:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode
