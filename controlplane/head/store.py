"""The database. Changes gather in memory, and are committed together, off the event loop."""

import sqlite3
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from controlplane.model.catalog import Entry
from controlplane.model.errors import MusterError
from controlplane.model.jobs import Job
from controlplane.model.nodes import Node
from controlplane.model.records import JobRecord, TaskRecord, Usage
from controlplane.scheduler.scheduler import Stored

# The script at each place turns the format before it into the next.
MIGRATIONS = [Path(__file__).with_name("schema.sql")]

Record = TypeVar("Record")
Row = tuple[Any, ...]
Batch = list[tuple[str, list[Row]]]
_encode = msgspec.json.encode

_WRITES = {
    "meta": "INSERT OR REPLACE INTO meta VALUES (?, ?)",
    "nodes": "INSERT OR REPLACE INTO nodes VALUES (?, ?)",
    "usage": "INSERT OR REPLACE INTO usage VALUES (?, ?)",
    "catalog": "INSERT OR REPLACE INTO catalog VALUES (?, ?)",
    "jobs": """INSERT INTO jobs VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET finished_at = excluded.finished_at, record = excluded.record""",
    "specs": "INSERT INTO specs VALUES (?, ?, ?)",
    "tasks": "INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?)",
}
_DELETES = {
    "nodes": "DELETE FROM nodes WHERE name = ?",
    "catalog": "DELETE FROM catalog WHERE name = ?",
    "jobs": "DELETE FROM jobs WHERE id = ?",
}
# In the order in which a batch runs them.
_STATEMENTS = (*_WRITES.values(), *_DELETES.values())


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._readers = threading.local()
        self._changes: defaultdict[str, dict[Any, Any]] = defaultdict(dict)
        # Jobs' commands and environments are in it. SQLite gives its other files the same mode.
        path.touch(0o600)
        try:
            self._writer = sqlite3.connect(path, check_same_thread=False)
            self._migrate()
        except sqlite3.Error as error:
            raise MusterError(f"{path}: {error}") from None

    def _migrate(self) -> None:
        (version,) = self._writer.execute("PRAGMA user_version").fetchone()
        if version > len(MIGRATIONS):
            raise MusterError(
                f"{self._path} has format {version}, which is newer than this Muster; upgrade it"
            )
        # FULL syncs the log at every commit, which is what makes an acknowledgement outlast a power cut.
        self._writer.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
        )
        if 0 < version < len(MIGRATIONS):
            self._keep_copy(copy_in_format(self._path, version))
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            self._writer.executescript(f"BEGIN; {script.read_text()}; PRAGMA user_version = {number}; COMMIT")

    def _keep_copy(self, path: Path) -> None:
        (draft := path.with_suffix(".new")).unlink(missing_ok=True)
        draft.touch(0o600)
        with closing(sqlite3.connect(draft)) as copy:
            self._writer.backup(copy)
        draft.replace(path)

    def close(self) -> None:
        if hasattr(self._readers, "connection"):
            self._readers.connection.close()
        self._writer.close()

    # Writing

    def save(self, record: JobRecord | TaskRecord | Usage | Node | Entry) -> None:
        """As it is when the next batch is taken."""
        match record:
            case TaskRecord():
                self._changes["tasks"][record.job, record.step, record.position] = record
            case JobRecord():
                self._changes["jobs"][record.id] = record
            case Usage():
                self._changes["usage"][record.user] = record
            case Node():
                self._changes["nodes"][record.name] = record
            case Entry():
                self._changes["catalog"][record.name] = record

    def save_spec(self, job: int, key: str | None, spec: Job) -> None:
        self._changes["specs"][job, key] = spec

    def save_meta(self, key: str, value: float) -> None:
        self._changes["meta"][key] = value

    def save_document(self, document: object) -> None:
        """The only one of its type."""
        self._changes["meta"][type(document).__name__] = _encode(document)

    def delete(self, table: str, key: str | int) -> None:
        self._changes[table][key] = None

    def take_batch(self) -> Batch:
        changes, self._changes = self._changes, defaultdict(dict)
        rows: defaultdict[str, list[Row]] = defaultdict(list)
        for table, records in changes.items():
            for key, value in records.items():
                if value is None:
                    rows[_DELETES[table]].append((key,))
                else:
                    rows[_WRITES[table]].append(_row(table, key, value))
        return [(sql, rows[sql]) for sql in _STATEMENTS if sql in rows]

    def commit(self, batch: Batch) -> None:
        with self._writer:
            for sql, rows in batch:
                self._writer.executemany(sql, rows)

    # Reading, from any thread. Only what is committed is seen.

    def meta(self, key: str) -> float:
        return next(
            (float(value) for (value,) in self._read("SELECT value FROM meta WHERE key = ?", key)), 0.0
        )

    def document(self, kind: type[Record]) -> Record | None:
        found = list(self._records(kind, "SELECT value FROM meta WHERE key = ?", kind.__name__))
        return found[0] if found else None

    def nodes(self) -> Iterator[Node]:
        return self._records(Node, "SELECT record FROM nodes")

    def usage(self) -> Iterator[Usage]:
        return self._records(Usage, "SELECT record FROM usage")

    def catalog(self) -> Iterator[Entry]:
        return self._records(Entry, "SELECT record FROM catalog")

    def job(self, job: int) -> JobRecord | None:
        found = list(self._records(JobRecord, "SELECT record FROM jobs WHERE id = ?", job))
        return found[0] if found else None

    def jobs(self, finished_since: float) -> Iterator[JobRecord]:
        """With the unfinished ones."""
        sql = "SELECT record FROM jobs WHERE finished_at IS NULL OR finished_at >= ? ORDER BY +id"
        return self._records(JobRecord, sql, finished_since)

    def history(self, finished_since: float) -> Iterator[tuple[JobRecord, Job]]:
        """The same jobs in any order, each with what it asked for."""
        sql = """SELECT jobs.record, specs.record FROM jobs JOIN specs ON job = id
                 WHERE finished_at IS NULL OR finished_at >= ?"""
        for job, spec in self._read(sql, finished_since):
            yield msgspec.json.decode(job, type=JobRecord), msgspec.json.decode(spec, type=Job)

    def job_with_key(self, key: str) -> int | None:
        return next((int(job) for (job,) in self._read("SELECT job FROM specs WHERE key = ?", key)), None)

    def spec(self, job: int) -> Job:
        (spec,) = self._records(Job, "SELECT record FROM specs WHERE job = ?", job)
        return spec

    def tasks(self, job: int, step: str, limit: int = -1) -> Iterator[TaskRecord]:
        sql = "SELECT record FROM tasks WHERE job = ? AND step = ? ORDER BY position LIMIT ?"
        return self._records(TaskRecord, sql, job, step, limit)

    def task(self, job: int, step: str, position: int) -> TaskRecord | None:
        sql = "SELECT record FROM tasks WHERE job = ? AND step = ? AND position = ?"
        found = list(self._records(TaskRecord, sql, job, step, position))
        return found[0] if found else None

    def unsuccessful_tasks(self, job: int, limit: int = -1) -> list[TaskRecord]:
        sql = "SELECT record FROM tasks WHERE job = ? AND state != 'succeeded' LIMIT ?"
        return list(self._records(TaskRecord, sql, job, limit))

    def live_jobs(self) -> list[Stored]:
        sql = """SELECT record FROM jobs
                 WHERE finished_at IS NULL OR id IN (SELECT job FROM tasks WHERE live) ORDER BY id"""
        tasks = "SELECT record FROM tasks INDEXED BY live_tasks WHERE job = ? AND live"
        return [
            (job, self.spec(job.id), list(self._records(TaskRecord, tasks, job.id)))
            for job in list(self._records(JobRecord, sql))
        ]

    def expired_jobs(self, finished_before: float, spared: Collection[int], limit: int) -> list[int]:
        """Results that were never delivered are kept until their job is cancelled."""
        sql = """SELECT id FROM jobs WHERE finished_at < ? AND id NOT IN (SELECT value FROM json_each(?))
                 AND (json_extract(CAST(record AS TEXT), '$.cancelled')
                      OR id NOT IN (SELECT job FROM tasks WHERE undelivered))
                 LIMIT ?"""
        return [job for (job,) in self._read(sql, finished_before, _encode(list(spared)).decode(), limit)]

    def _records(self, kind: type[Record], sql: str, *parameters: object) -> Iterator[Record]:
        return (msgspec.json.decode(record, type=kind) for (record,) in self._read(sql, *parameters))

    def _read(self, sql: str, *parameters: object) -> sqlite3.Cursor:
        if not hasattr(self._readers, "connection"):
            self._readers.connection = sqlite3.connect(self._path)
        connection: sqlite3.Connection = self._readers.connection
        return connection.execute(sql, parameters)


def copy_in_format(database: Path, version: int) -> Path:
    """Where the database is kept as it was before it was migrated from that format."""
    return database.with_name(f"{database.name}.format-{version}")


def _row(table: str, key: Any, value: Any) -> Row:
    match value:
        case TaskRecord():
            live = not value.state.final or value.silent_node is not None
            return *key, value.state.value, live, value.undelivered, _encode(value)
        case Job():
            return *key, _encode(value)
        case JobRecord():
            return key, value.finished_at, _encode(value)
    return key, value if table == "meta" else _encode(value)
