"""Units and results as they travel: a gzipped tar of plain files and folders, and of nothing else."""

import errno
import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO

from controlplane.model.errors import BadInput
from controlplane.model.units import format_size

PIECE = 2**20
MAX_MEMBERS = 10_000
MAX_DEPTH = 32
# Any other error, such as a full disk, is not the unit's fault.
_BAD_NAME = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG)


def pack(folder: Path, packed: IO[bytes]) -> None:
    def plain(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        archive.inodes.clear()  # type: ignore[attr-defined]  # or a second name of a file becomes a link
        return member if member.isreg() or member.isdir() else None

    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=plain)


def unpack(packed: IO[bytes], folder: Path, max_size: int) -> None:
    folder.mkdir()
    packed.seek(0)
    try:
        # Inflated apart, so that the limit also holds for what tarfile reads by itself, such as long names.
        with gzip.open(packed) as inflating, tempfile.TemporaryFile(dir=folder) as plain:
            while piece := inflating.read(PIECE):
                if plain.tell() + len(piece) > max_size:
                    raise BadInput(f"unpacked, it is larger than the limit of {format_size(max_size)}")
                plain.write(piece)
            plain.seek(0)
            with tarfile.open(fileobj=plain, mode="r:") as archive:
                for number, member in enumerate(archive):
                    if number == MAX_MEMBERS:
                        raise BadInput(f"its archive has more than {MAX_MEMBERS:,} files and folders")
                    _extract(archive, member, folder)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise BadInput(f"it is not a whole gzipped tar: {str(error)[:200]}") from None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    name, shown = PurePosixPath(member.name), repr(member.name[:200])
    if name.is_absolute() or ".." in name.parts:
        raise BadInput(f"{shown} is outside the unit's folder")
    if len(name.parts) > MAX_DEPTH:
        raise BadInput(f"{shown} is more than {MAX_DEPTH} folders deep")
    if not (member.isreg() or member.isdir()) or member.issparse():
        raise BadInput(
            f"{shown} is not a plain file or a folder; pack with tar --dereference --hard-dereference"
        )
    target = folder / name
    try:
        (target if member.isdir() else target.parent).mkdir(parents=True, exist_ok=True)
        if content := archive.extractfile(member):
            mode = 0o777 if member.mode & 0o100 else 0o666
            with open(target, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
                shutil.copyfileobj(content, file, PIECE)
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        if error.errno not in _BAD_NAME:
            raise
        raise BadInput(f"{shown} cannot be unpacked: {error.strerror}") from None
