"""The head's record of imaging. The boot service and the playbooks share it, a transaction at a time."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from controlplane.boot.untried import Proven
from controlplane.model.errors import BadInput, MusterError, suggest
from controlplane.model.imaging import Imaging, Phase, Verdict
from controlplane.model.machines import Cluster, Description, Machine

Record = TypeVar("Record")

LEDGER = Path("/var/lib/muster/boot/ledger.db")
FORMAT = 1
PHASES_KEPT = 200
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (
    kind TEXT NOT NULL, name TEXT NOT NULL, record BLOB NOT NULL, PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
"""


class Ledger:
    def __init__(self, path: Path = LEDGER) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise MusterError(f"{path} has format {found}, from a newer Muster; upgrade this one")
        if not found:
            self._db.executescript(SCHEMA)

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """All or nothing, with every other writer kept out. An inner one is part of the outer.

        Without `keep` it is a rehearsal, and is undone at its end.
        """
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield
            if not keep:
                self._db.rollback()

    # Records of any kind

    def get(self, kind: type[Record], name: str = "") -> Record | None:
        query = "SELECT record FROM records WHERE kind = ? AND name = ?"
        row = self._db.execute(query, (kind.__name__, name)).fetchone()
        return msgspec.json.decode(row[0], type=kind) if row else None

    def every(self, kind: type[Record]) -> dict[str, Record]:
        rows = self._db.execute("SELECT name, record FROM records WHERE kind = ?", (kind.__name__,))
        return {name: msgspec.json.decode(record, type=kind) for name, record in rows}

    def put(self, record: object, name: str = "") -> None:
        row = (type(record).__name__, name, msgspec.json.encode(record))
        self._db.execute("REPLACE INTO records VALUES (?, ?, ?)", row)

    def remove(self, kind: type, name: str = "") -> None:
        self._db.execute("DELETE FROM records WHERE kind = ? AND name = ?", (kind.__name__, name))

    # Nodes

    def describe(self, cluster: Cluster, machines: Iterable[Machine]) -> bool:
        """Take these for the whole inventory. Returns whether anything changed.

        An installed node is still told its former settings, until they are released.
        """
        with self.transaction():
            known, former = self.nodes(), self.get(Cluster)
            installed = {name: node.machine for name, node in known.items() if node.current}
            changed = former != cluster
            if changed:
                self.put(cluster)
            for machine in machines:
                node = known.pop(machine.name, None)
                if not node or node.machine != machine:
                    self.put(_redescribed(node, machine) if node else Imaging(machine=machine), machine.name)
                    changed = True
            for removed in known:
                self.remove(Imaging, removed)
            if former and changed:
                held = {name for proven in self.every(Proven).values() for name in proven.machines}
                if unheld := {name: old for name, old in installed.items() if name not in held}:
                    self.put(Proven(former, unheld), str(time.time_ns()))
            self.release(known)
        return changed or bool(known)

    def release(self, names: Iterable[str]) -> None:
        """Canaries have passed, so these nodes may have their newest settings."""
        released = set(names)
        with self.transaction():
            for key, proven in self.every(Proven).items():
                if not (left := {name: old for name, old in proven.machines.items() if name not in released}):
                    self.remove(Proven, key)
                elif len(left) < len(proven.machines):
                    self.put(Proven(proven.cluster, left), key)

    def nodes(self) -> dict[str, Imaging]:
        return self.every(Imaging)

    def node(self, name: str) -> Imaging:
        if not (node := self.get(Imaging, name)):
            raise BadInput(f"the head knows no machine {name!r}; {suggest(name, self.nodes())}")
        return node

    @contextmanager
    def changing(self, name: str) -> Iterator[Imaging]:
        with self.transaction():
            yield (node := self.node(name))
            self.put(node, name)

    def note(self, name: str, phase: str, detail: str = "") -> None:
        with self.changing(name) as node:
            node.phases = [*node.phases, Phase(time.time(), phase, detail)][-PHASES_KEPT:]

    def description(self, name: str) -> Description:
        node, cluster = self.node(name), self.get(Cluster)
        assert cluster  # it is stored with the first machine
        newest = Description(cluster=cluster, machine=node.machine)
        proven = next((each for each in self.every(Proven).values() if name in each.machines), None)
        return proven.instead_of(newest) if proven and not node.armed else newest

    def verdicts(self) -> dict[str, Verdict]:
        return self.every(Verdict)


def _redescribed(node: Imaging, machine: Machine) -> Imaging:
    """An install holds for one way to boot, and the leave for one holds for the disk that was confirmed."""
    if machine.boot != node.machine.boot:
        return Imaging(machine=machine, phases=node.phases)
    if (machine.mac, machine.disk) != (node.machine.mac, node.machine.disk):
        node.armed = None
    node.machine = machine
    return node
