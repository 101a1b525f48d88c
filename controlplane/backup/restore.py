"""Putting a backup in the place of a head's state, as the start of a new epoch."""

import math
import os
import shutil
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from controlplane.backup.layout import DATABASE, HEAD, HOST_KEYS_PART, Layout
from controlplane.backup.shelf import ARCHIVE, Backup, Damaged, Manifest
from controlplane.head.epochs import next_number
from controlplane.head.head import LEASE_IN_FORCE
from controlplane.head.jobs import LAST_JOB
from controlplane.head.recovery import AWAITING
from controlplane.head.store import Store
from controlplane.model.epochs import Epoch, Restoration, parse_attempt
from controlplane.model.errors import MusterError
from controlplane.model.records import Hold, JobRecord
from controlplane.system.claims import holder
from controlplane.system.files import complaint

# Job ids skip this many, and more for each second since the backup than a head takes in on any day.
# So a second restore of one backup also skips the ids that were given out after the first.
IDS_SKIPPED, IDS_PER_SECOND = 10_000, 100


class Restored(NamedTuple):
    host_keys: Path  # for the caller to install, since that changes who may log in without a warning
    set_aside: Path | None  # what was there before


def restore(backup: Backup, layout: Layout) -> Restored:
    if pid := holder(layout.state):
        raise MusterError(f"a head is running here, as process {pid}; stop it before you restore over it")
    backup.verify()
    layout.root.mkdir(parents=True, exist_ok=True)
    staged, aside = layout.root / ".restoring", layout.root / f"replaced-{time.time_ns() // 10**6}"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(mode=0o700)
    try:
        _unpack(backup, staged)
        with closing(Store(staged / HEAD / DATABASE)) as store:
            _begin_epoch(store, backup.manifest)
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


def _unpack(backup: Backup, folder: Path) -> None:
    _run("tar", "--extract", "--gzip", "--same-permissions", "--file", backup.folder / ARCHIVE, "-C", folder)
    for name, large in backup.manifest.large.items():
        path = (folder / name).resolve()
        if not (path.is_relative_to(folder.resolve()) and path.is_file()):
            raise Damaged(backup.folder, f"its manifest names {name}, which its archive lacks")
        # Into the empty file, which has the owner, the mode and the other names.
        shutil.copyfile(backup.large(large.digest), path)
        os.utime(path, ns=(large.modified, large.modified))


def _begin_epoch(store: Store, manifest: Manifest) -> None:
    earlier, last_job = store.document(Epoch), int(store.meta(LAST_JOB))
    assert earlier  # no backup is taken without
    unfinished = list(store.jobs(finished_since=math.inf))
    restoration = Restoration(
        taken_at=manifest.taken_at,
        last_job=last_job,
        horizon=max((_latest_serial(store, job) for job in unfinished), default=0),
        silent={node.name for node in store.nodes() if node.profile.has_nanny},
    )
    # A hold that is for an admin to lift stays so. One that awaited some node's report does too, as that
    # report would now be judged against a later backup.
    for job in unfinished:
        job.hold = Hold(job.hold.reason) if job.hold else AWAITING
        store.save(job)
    store.save_document(
        Epoch(number=next_number(earlier.number), secret=earlier.secret, restoration=restoration)
    )
    skipped = IDS_SKIPPED + int(IDS_PER_SECOND * max(0, time.time() - manifest.taken_at))
    store.save_meta(LAST_JOB, last_job + skipped)
    store.save_meta(LEASE_IN_FORCE, max(store.meta(LEASE_IN_FORCE), manifest.longest_lease))
    store.commit(store.take_batch())


def _latest_serial(store: Store, job: JobRecord) -> int:
    tasks = (task for step in job.steps for task in store.tasks(job.id, step))
    names = (parse_attempt(task.attempts[-1].id) for task in tasks if task.attempts)
    return max((name.serial for name in names if name), default=0)


def _run(*command: str | Path) -> None:
    if (done := subprocess.run(command, capture_output=True)).returncode:
        raise MusterError(f"the backup could not be put in place: {complaint(done.stderr)}")
