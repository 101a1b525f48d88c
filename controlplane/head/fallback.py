"""Going on from an older copy of the database: a backup's, or the one from before a migration."""

import logging
import math
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from controlplane.head.epochs import next_number
from controlplane.head.head import LEASE_IN_FORCE
from controlplane.head.jobs import LAST_JOB
from controlplane.head.recovery import AWAITING
from controlplane.head.store import MIGRATIONS, Store, copy_in_format
from controlplane.model.epochs import Epoch, Restoration, parse_attempt
from controlplane.model.records import Hold, JobRecord
from controlplane.model.settings import HeadSettings
from controlplane.system.files import sync

log = logging.getLogger(__name__)
# In the state folder, from just before the head reboots into a new image until that is committed.
ON_TRIAL = "on-trial"
# Job ids skip this many, and more for each second since the copy than a head takes in, day in, day out.
# So a second restore of one backup also skips the ids that were given out after the first.
IDS_SKIPPED, IDS_PER_SECOND = 10_000, 100


def begin_epoch(database: Path, taken_at: float, longest_lease: float) -> None:
    """Marks a copy as out of date, so that the head that opens it first hears its nodes out."""
    with closing(Store(database)) as store:
        earlier, last_job = store.document(Epoch), int(store.meta(LAST_JOB))
        assert earlier  # a head stores one when it first starts
        unfinished = list(store.jobs(finished_since=math.inf))
        restoration = Restoration(
            taken_at=taken_at,
            last_job=last_job,
            horizon=max((_latest_serial(store, job) for job in unfinished), default=0),
            silent={node.name for node in store.nodes() if node.profile.has_nanny},
        )
        # A report that an earlier restore still awaited would now be judged against the wrong backup.
        for job in unfinished:
            job.hold = Hold(job.hold.reason) if job.hold else AWAITING
            store.save(job)
        number = next_number(earlier.number)
        store.save_document(Epoch(number=number, secret=earlier.secret, restoration=restoration))
        skipped = IDS_SKIPPED + int(IDS_PER_SECOND * max(0, time.time() - taken_at))
        store.save_meta(LAST_JOB, last_job + skipped)
        store.save_meta(LEASE_IN_FORCE, max(store.meta(LEASE_IN_FORCE), longest_lease))
        store.commit(store.take_batch())


def undo_migration(settings: HeadSettings) -> None:
    """After a trial of a newer Muster has failed. At any other time, going back would forget real work."""
    database, mark = Path(settings.state) / "muster.db", Path(settings.state) / ON_TRIAL
    copy = copy_in_format(database, len(MIGRATIONS))
    if not (mark.exists() and copy.exists() and copy.stat().st_mtime >= mark.stat().st_mtime):
        return
    with closing(sqlite3.connect(database)) as newer:
        (version,) = newer.execute("PRAGMA user_version").fetchone()
        if version <= len(MIGRATIONS):
            return
        newer.execute("PRAGMA journal_mode = DELETE")  # so that it is one file
    log.warning("The database was migrated during a trial that failed. Going on from %s.", copy)
    shutil.copy(database, copy_in_format(database, version))
    draft = Path(shutil.copy(copy, database.with_suffix(".draft")))
    begin_epoch(draft, copy.stat().st_mtime, settings.planned_lease)
    sync(draft)
    draft.replace(database)
    sync(database.parent)


def _latest_serial(store: Store, job: JobRecord) -> int:
    tasks = (task for step in job.steps for task in store.tasks(job.id, step))
    names = (parse_attempt(task.attempts[-1].id) for task in tasks if task.attempts)
    return max((name.serial for name in names if name), default=0)
