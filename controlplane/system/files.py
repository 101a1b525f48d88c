"""Walking, matching, fingerprinting and syncing trees of files."""

import glob
import hashlib
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes


def walk(root: Path, start: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """All that lies below `root/start`, folders first, relative to `root`. No link is followed."""
    folders = [start]
    while folders:
        folder = folders.pop()
        with os.scandir(root / folder) as entries:
            found = [
                (f"{folder}/{entry.name}" if folder else entry.name, entry.stat(follow_symlinks=False))
                for entry in entries
            ]
        yield from found
        folders += [name for name, status in found if stat.S_ISDIR(status.st_mode)]


def matches(root: Path, pattern: str) -> list[str]:
    """A name that exists as it is written is not taken for a glob."""
    if os.path.lexists(root / pattern):
        return [os.path.normpath(pattern)]
    # Unlike Path.glob, this leaves hidden files out, as a shell does.
    names = glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207
    return sorted({os.path.normpath(name) for name in names})


def expand(root: Path, names: Iterable[str]) -> dict[str, os.stat_result]:
    """These and, for the folders among them, all that they hold."""
    found = {}
    for name in names:
        found[name] = status = (root / name).lstat()
        if stat.S_ISDIR(status.st_mode):
            found.update(walk(root, "" if name == "." else name))
    found.pop(".", None)
    return found


def fingerprint(path: Path) -> str:
    """Of the names, sizes and times of its files. dispatch/portable/task.sh computes the same."""
    files = walk(path) if path.is_dir() else [("", path.stat())]
    lines = [
        b"%s %d %d.%09d\0" % (os.fsencode(name), status.st_size, *divmod(status.st_mtime_ns, 10**9))
        for name, status in files
        if stat.S_ISREG(status.st_mode)
    ]
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest()


def pack_command(path: Path) -> list[str]:
    """Writes a bundle: a tar with this file or folder at its top. A link is followed only at the top."""
    member = ["--", f"./{path.name}/."] if path.is_dir() else ["--dereference", "--", f"./{path.name}"]
    return [
        "tar",
        "--create",
        "--sort=name",
        "--blocking-factor=128",
        "--no-unquote",
        "-C",
        str(path.parent),
        *member,
    ]


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    command = ["tar", "--extract", "--same-permissions", "--no-same-owner", "--warning=no-timestamp"]
    with archive.open("rb") as source:
        done = subprocess.run(
            [*command, "--blocking-factor=2048"], stdin=source, stderr=subprocess.PIPE, cwd=folder
        )
    if done.returncode:
        raise OSError(complaint(done.stderr))


def complaint(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().partition("\n")[0][:500]


def sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """Whole or not at all, even through a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".draft-", delete=False) as file:
        file.write(text)
        file.flush()
        os.fchmod(file.fileno(), mode)
        os.fsync(file)
    Path(file.name).replace(path)
    sync(path.parent)


def as_text(name: Path | str) -> str:
    """For JSON, where a file's name may be any bytes."""
    return quote(os.fsencode(name))


def from_text(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def readable(text: object) -> str:
    """A file's name may be any bytes, and a message must be text."""
    return os.fsencode(str(text)).decode(errors="backslashreplace")


def trouble(error: OSError) -> str:
    return readable(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
