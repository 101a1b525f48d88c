"""Putting results in a user's folders: whole, once, and over nothing.

All is first laid out and synced in a hidden stage beside each destination, which the journal then records.
From there it is moved in by renames and links. After a crash, what is left in the stages is still to do.
"""

import errno
import fcntl
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from controlplane.dispatch.courier import Deliver, Receipt, labelled
from controlplane.system.files import as_text, from_text, matches, readable, sync, trouble, unpack, walk

MAX_NOTES = 10
_SYNCED = (stat.S_IFREG, stat.S_IFDIR)

Identity = tuple[int, int]


class Journal(Struct):
    """Appended whole at each change. The last complete line counts."""

    roots: list[str] = []  # where the stages are, once they are complete
    notes: list[str] = []
    moved: dict[str, str] = {}  # from each name that was wanted to the one it got, before a failure
    files: list[Identity] = []  # of a provisional delivery


def deliver(request: Deliver) -> Receipt:
    os.umask(request.umask)
    with Path(request.journal).open("a+b", buffering=0) as file:
        # The courier of a head that was killed may still be at it.
        fcntl.flock(file, fcntl.LOCK_EX)
        delivery = Delivery(request, file)
        try:
            return Receipt(delivery.complete())
        except OSError as error:
            delivery.give_up()
            return Receipt(failure=trouble(error).replace(f"/.muster-{request.name}/new", ""))


class Delivery:
    def __init__(self, request: Deliver, file: BinaryIO) -> None:
        self._request, self._file = request, file
        self._journal = _read(request.journal)
        self._roots = list(map(Path, self._journal.roots))
        self._moved = dict(self._journal.moved)
        self._superseded = {identity for path in request.earlier for identity in _read(path).files}

    def complete(self) -> list[str]:
        if not self._roots:
            self._lay_out()
            for root in self._roots:
                new = self._stage(root) / "new"
                found = dict(walk(new))
                sync(
                    *(new / name for name in found if stat.S_IFMT(found[name].st_mode) in _SYNCED),
                    new,
                    new.parent,
                    root,
                )
                self._journal.files += map(_identity, found.values()) if self._request.provisional else ()
            self._journal.roots = list(map(str, self._roots))
            self._record()
        for root in self._roots:
            if (new := self._stage(root) / "new").exists():
                self._move_in(new, root)
            elif not root.is_dir():
                raise FileNotFoundError(errno.ENOENT, "the folder is gone", str(root))
        self._remove_stages()
        return self._journal.notes

    def give_up(self) -> None:
        """The next try lays all out anew, and passes over what has arrived."""
        self._journal.roots, self._journal.moved = [], self._moved
        try:
            self._record()
        except OSError:
            self._file.truncate(0)
        self._remove_stages()

    def _remove_stages(self) -> None:
        for root in self._roots:
            _remove(self._stage(root))

    def _lay_out(self) -> None:
        request = self._request
        if request.results and not request.picks:
            unpack(Path(request.results), self._place_for(Path(request.to)))
        elif request.results:
            self._place_for(Path(request.picks[0].to).parent)
            unpacked = self._stage(self._roots[0]) / "unpacked"
            unpack(Path(request.results), unpacked)
            for pick in request.picks:
                names, to = matches(unpacked, pick.pattern), Path(pick.to)
                into = pick.to.endswith("/") or to.is_dir() or len(names) > 1
                for name in names:
                    self._copy(unpacked / name, to / Path(name).name if into else to)
        for log, to_file in request.logs.items():
            self._copy(Path(log), Path(to_file)).chmod(0o666 & ~request.umask)

    def _copy(self, source: Path, destination: Path) -> Path:
        folder = self._place_for(destination.parent)
        folder.mkdir(parents=True, exist_ok=True)
        target = next(path for path in self._names(folder / destination.name) if not os.path.lexists(path))
        if target.name != destination.name:
            self._note(_taken(destination, target))
        if source.is_dir() and not source.is_symlink():
            return shutil.copytree(source, target, symlinks=True)
        shutil.copy2(source, target, follow_symlinks=False)
        return target

    def _place_for(self, folder: Path) -> Path:
        """Where the folder's new contents are laid out. Its missing parents arrive in the same rename."""
        root = next(path for path in (folder, *folder.parents) if path.is_dir())
        for anchor in map(Path, self._request.anchors):
            if folder.is_relative_to(anchor) and not root.is_relative_to(anchor):
                raise FileNotFoundError(errno.ENOENT, "the folder is gone", str(anchor))
        if (
            root != folder
            and os.path.lexists(in_the_way := root / folder.relative_to(root).parts[0])
            and not in_the_way.is_dir()
        ):
            raise NotADirectoryError(errno.ENOTDIR, "it is not a folder", str(in_the_way))
        if root not in self._roots:
            self._roots.append(root)
            _remove(self._stage(root))
            try:
                (self._stage(root) / "new").mkdir(parents=True)
            except OSError as error:
                raise OSError(error.errno, error.strerror, str(root)) from None
        return self._stage(root) / "new" / folder.relative_to(root)

    def _stage(self, root: Path) -> Path:
        return root / f".muster-{self._request.name}"

    def _move_in(self, new: Path, root: Path) -> None:
        merges = [(new, root)]
        for source_folder, folder in merges:
            source_folder.chmod(0o700)
            for source in sorted(source_folder.iterdir()):
                wanted = folder / source.name
                if (earlier := self._moved.get(as_text(wanted))) and os.path.lexists(
                    folder / from_text(earlier)
                ):
                    continue
                self._set_aside(wanted)
                target = next(
                    path for path in self._names(wanted) if _move(source, path) or _both_folders(source, path)
                )
                if os.path.lexists(source):
                    merges.append((source, target))
                    continue
                self._moved[as_text(wanted)] = as_text(target.name)
                if target != wanted:
                    self._note(_taken(wanted, target))
            sync(folder)

    def _set_aside(self, path: Path) -> None:
        """What a failed attempt of this task left must not pass for its result."""
        if self._superseded and path.is_file() and _identity(path.lstat()) in self._superseded:
            names = self._names(path.with_name(f"{path.name[:60]}.failed"))
            aside = next(name for name in names if _move(path, name))
            self._note(readable(f"the failed attempt's {path} is now {aside.name}"))

    def _note(self, note: str) -> None:
        if len(notes := self._journal.notes) <= MAX_NOTES:
            notes.append(note if len(notes) < MAX_NOTES else "and more names were taken")
            self._record()

    def _names(self, path: Path) -> Iterator[Path]:
        yield path
        yield path.with_name(labelled(path.name, self._request.label))
        for number in count(2):
            yield path.with_name(labelled(path.name, f"{self._request.label}-{number}"))

    def _record(self) -> None:
        # The first newline ends any line that a crash cut short.
        line = b"\n%s\n" % msgspec.json.encode(self._journal)
        if self._file.write(line) < len(line):
            raise OSError(errno.ENOSPC, "the head's disk is full")
        os.fsync(self._file.fileno())


def _read(journal: str) -> Journal:
    with suppress(FileNotFoundError):
        for line in reversed(Path(journal).read_bytes().splitlines()):
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(line, type=Journal)
    return Journal()


def _identity(status: os.stat_result) -> Identity:
    return status.st_ino, status.st_mtime_ns


def _move(source: Path, target: Path) -> bool:
    """False if the name is taken."""
    status = source.lstat()
    if not stat.S_ISDIR(status.st_mode):
        # Unlike a rename, a link fails where there is a file, on NFS too.
        try:
            os.link(source, target, follow_symlinks=False)
        except FileExistsError:
            if not os.path.samestat(status, target.lstat()):
                return False
        source.unlink()
        return True
    if os.path.lexists(target):
        return False
    # A folder must be writable to get a new parent.
    source.chmod(status.st_mode | 0o200)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
            return False
        raise
    target.chmod(status.st_mode)
    return True


def _both_folders(source: Path, target: Path) -> bool:
    return all(path.is_dir() and not path.is_symlink() for path in (source, target))


def _taken(wanted: Path, target: Path) -> str:
    return readable(f"{wanted} was taken, so this task's is {target.name}")


def _remove(stage: Path) -> None:
    shutil.rmtree(stage, ignore_errors=True)
    if stage.exists():
        # It holds a folder that the task made read-only.
        subprocess.run(["chmod", "-R", "u+rwX", stage], stdin=subprocess.DEVNULL, capture_output=True)
        shutil.rmtree(stage, ignore_errors=True)
