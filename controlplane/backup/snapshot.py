"""A running head's state as it was at one commit.

The head deletes a file only after the commit that makes it needless. So while commits are held off, all that
the database refers to is there, and a hard link keeps it for as long as the copying takes.
"""

import os
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from controlplane.backup.layout import DATABASE
from controlplane.model.checkpoints import Manifest
from controlplane.model.errors import MusterError

SNAPSHOT = ".snapshot"
UNSETTLED_JOBS = """SELECT id FROM jobs WHERE finished_at IS NULL
                    UNION SELECT job FROM tasks WHERE live UNION SELECT job FROM tasks WHERE undelivered"""


@contextmanager
def snapshot(state: Path) -> Iterator[tuple[Path, list[Path]]]:
    """A copy of the state folder, and the spool's folders of settled jobs, which no longer change."""
    copy, database = state / SNAPSHOT, state / DATABASE
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir(mode=0o700)
    try:
        with _opened(database) as reader, _opened(database) as writer:
            linked: dict[str, int] = {}
            # Most of the work is done beforehand, so that the head waits only for what is new.
            _link_state(state, copy, _ids(reader, UNSETTLED_JOBS), linked)
            writer.execute("BEGIN IMMEDIATE")
            reader.execute("BEGIN")
            _link_state(state, copy, unsettled := _ids(reader, UNSETTLED_JOBS), linked)
            writer.execute("ROLLBACK")
            settled = _ids(reader, "SELECT id FROM jobs") - unsettled
            _copy(reader, copy / DATABASE)
        for job in settled:  # those that ended between the two rounds
            shutil.rmtree(copy / f"spool/jobs/{job}", ignore_errors=True)
        _drop_torn_checkpoints(copy)
        yield copy, [state / f"spool/jobs/{job}" for job in sorted(settled)]
    finally:
        shutil.rmtree(copy)


def copy_database(source: Path, target: Path) -> None:
    with _opened(source) as connection:
        _copy(connection, target)


@contextmanager
def _opened(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as connection:
            yield connection
    except sqlite3.Error as error:
        raise MusterError(f"{database} cannot be copied: {error}") from None


def _copy(source: sqlite3.Connection, target: Path) -> None:
    target.touch(0o600)
    with closing(sqlite3.connect(target)) as copy:
        source.backup(copy)
        # Or a damaged database would push the good backups out, one by one.
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"it is damaged ({verdict})")


def _ids(connection: sqlite3.Connection, query: str) -> set[int]:
    return {job for (job,) in connection.execute(query)}


def _link_state(state: Path, copy: Path, jobs: set[int], linked: dict[str, int]) -> None:
    for name in ("spool", "spool/jobs"):
        _make_like(state / name, copy / name)
    dispatchers = [
        path.name for path in state.glob("*/") if path.is_dir() and path.name not in ("spool", SNAPSHOT)
    ]
    for name in (*dispatchers, "spool/checkpoints", *(f"spool/jobs/{job}" for job in jobs)):
        _link_tree(state / name, copy / name, linked)


def _link_tree(source: Path, target: Path, linked: dict[str, int]) -> None:
    with suppress(FileNotFoundError), os.scandir(source) as entries:
        _make_like(source, target)
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                _link_tree(source / entry.name, target / entry.name, linked)
            elif linked.get(entry.path) != entry.inode():
                with suppress(FileNotFoundError):
                    os.link(entry.path, target / ".link", follow_symlinks=False)
                    (target / ".link").replace(target / entry.name)
                    (target / ".link").unlink(missing_ok=True)  # left, if the two are one file
                    linked[entry.path] = entry.inode()


def _make_like(source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    target.chmod(stat.S_IMODE(source.stat().st_mode))


def _drop_torn_checkpoints(copy: Path) -> None:
    """Checkpoints come and go between commits, so a generation may have been caught half."""
    for path in copy.glob("spool/checkpoints/*/*/*.json"):
        chunks = msgspec.json.decode(path.read_bytes(), type=Manifest).chunks
        if not all(path.with_name(chunk.digest).exists() for chunk in chunks):
            path.unlink()
