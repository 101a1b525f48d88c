"""Putting a backup in the place of a head's state, as the start of a new epoch."""

import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from controlplane.backup.layout import DATABASE, HEAD, HOST_KEYS_PART, Layout
from controlplane.backup.shelf import ARCHIVE, Backup, Damaged
from controlplane.boot.ledger import LEDGER, Ledger
from controlplane.head.fallback import begin_epoch
from controlplane.model.backups import STATE
from controlplane.model.errors import MusterError
from controlplane.system.claims import holder
from controlplane.system.files import complaint

STOPPED = ("inactive", "failed", "unknown")


class Restored(NamedTuple):
    host_keys: Path  # for the caller to install, since that changes who may log in without a warning
    set_aside: Path | None  # what was there before


def restore(backup: Backup, layout: Layout) -> Restored:
    if running := " ".join(_running(layout.services)):
        raise MusterError(
            f"a restore replaces files that services here are using; run: systemctl stop {running}"
        )
    if pid := holder(layout.state):
        raise MusterError(f"a head is running here, as process {pid}; stop it before you restore over it")
    backup.verify()
    layout.root.mkdir(parents=True, exist_ok=True)
    staged, aside = layout.root / ".restoring", layout.root / f"replaced-{time.time_ns() // 10**6}"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(mode=0o700)
    try:
        _unpack(backup, staged)
        begin_epoch(staged / HEAD / DATABASE, backup.manifest.taken_at, backup.manifest.longest_lease)
        if (ledger := staged / LEDGER.relative_to(STATE)).exists():
            _call_off_boots(Ledger(ledger))
        _run("sync", "--file-system", staged)
        # The head's own folder is the first to go and the last to come, so no head starts on a mixture.
        parts = sorted((path.name for path in staged.iterdir()), key=lambda part: part != HEAD)
        for part in filter(lambda part: layout.place_of(part).exists(), parts):
            aside.mkdir(mode=0o700, exist_ok=True)
            _run("mv", "--no-target-directory", layout.place_of(part), aside / part)
        for part in reversed(parts):
            _run("mv", "--no-target-directory", staged / part, layout.place_of(part))
        _run("sync", "--file-system", layout.root, layout.state)
    finally:
        shutil.rmtree(staged)
    return Restored(layout.place_of(HOST_KEYS_PART), aside if aside.exists() else None)


def _running(services: Sequence[str]) -> list[str]:
    """One that is starting or stopping counts."""
    if not services:
        return []
    done = subprocess.run(["systemctl", "is-active", *services], capture_output=True)
    if len(states := done.stdout.decode().split()) != len(services):
        raise MusterError(f"systemd does not say which services are running: {complaint(done.stderr)}")
    return [name for name, state in zip(services, states, strict=True) if state not in STOPPED]


def _unpack(backup: Backup, folder: Path) -> None:
    _run("tar", "--extract", "--gzip", "--same-permissions", "--file", backup.folder / ARCHIVE, "-C", folder)
    for name, large in backup.manifest.large.items():
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.is_file()):
            raise Damaged(backup.folder, f"its manifest names {name}, which its archive lacks")
        # Into the empty file, which has the owner, the mode and the other names.
        shutil.copyfile(backup.large(large.digest), path)
        os.utime(path, ns=(large.modified, large.modified))


def _call_off_boots(ledger: Ledger) -> None:
    """What was under way has most likely ended since. Its nodes must not be wiped again, or be reset."""
    with ledger.transaction():
        for name, node in ledger.nodes().items():
            node.armed = None
            if node.trial:
                node.trial.abandoned = True
            ledger.put(node, name)


def _run(*command: str | Path) -> None:
    if (done := subprocess.run(command, capture_output=True)).returncode:
        raise MusterError(f"the backup could not be put in place: {complaint(done.stderr)}")
