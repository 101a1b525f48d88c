"""What a backup holds, where it may go, and that it is whole or absent."""

import errno
import hashlib
import os
import random
import sqlite3
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from controlplane.backup import take
from controlplane.backup.layout import SERVICES, Layout
from controlplane.backup.restore import restore
from controlplane.backup.shelf import all_backups, check_elsewhere, find_backup
from controlplane.boot.choices import choose, is_overdue
from controlplane.boot.ledger import Ledger
from controlplane.dispatch.spool import Spool
from controlplane.head import fallback, store
from controlplane.head.store import Store
from controlplane.model import checkpoints
from controlplane.model.epochs import Epoch
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.imaging import Arming, Imaging, Trial
from controlplane.model.machines import Machine
from controlplane.model.records import JobRecord, State, User
from controlplane.model.settings import HeadSettings

LARGE = 2**20


class Head:
    """A head's files, with no daemon."""

    def __init__(self, folder, secret="secret"):
        self.layout = Layout(folder, folder / "head", folder / "etc-ssh", services=())
        self.layout.state.mkdir(mode=0o711, parents=True)
        self.store, self.spool = Store(self.layout.state / "muster.db"), Spool(self.layout.state / "spool", 0)
        self.store.save_document(Epoch(number=1, secret=secret))
        self.store.commit(self.store.take_batch())

    def write(self, name, content, mode=0o600):
        (path := self.layout.root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(mode)
        return path

    def job(self, number, state=State.WAITING):
        record = JobRecord(number, User("bo", 1), "job", "nanny", 0, "", 0.0, {}, state)
        record.finished_at = 1.0 if state.final else None
        self.store.save(record)
        self.store.commit(self.store.take_batch())

    def back_up(self, place, keep=5):
        return take.take_backup(HeadSettings(), self.layout, place, keep)


@pytest.fixture
def head(tmp_path):
    mask = os.umask(0o022)
    yield Head(tmp_path / "old")
    os.umask(mask)


@pytest.fixture
def place(tmp_path):
    (tmp_path / "place").mkdir()
    return tmp_path / "place"


def restored(backup, folder):
    restore(backup, Layout(folder, folder / "head", services=()))
    return folder


def test_all_that_cannot_be_regenerated_comes_back_and_nothing_else(head, place, tmp_path):
    head.job(1), head.job(2, State.SUCCEEDED), head.job(3)
    Ledger(head.layout.root / "boot/ledger.db").put(Imaging(machine=Machine(name="n1"), current="aa"), "n1")
    kept = {
        "head/spool/jobs/1/input": (random.Random(1).randbytes(LARGE + 1), 0o600),
        "head/spool/jobs/2/2.main.0.1.stdout": (b"a log", 0o600),
        "head/ssh/1.main.0.1.json": (b"{}", 0o644),
        "boot/bmcs.json": (b"passwords", 0o600),
        "ca/key.pem": (b"key", 0o600),
        "identity/head/cert.pem": (b"certificate", 0o644),
        "munge/munge.key": (b"munge", 0o400),
        "images/aa/root.squashfs": (b"in use", 0o444),
    }
    for name, (content, mode) in kept.items():
        head.write(name, content, mode)
    left_out = [
        "images/bb/root.squashfs",
        "head/spool/incoming/half",
        "head/spool/jobs/4/input",
        "nanny/lease",
    ]
    for name in left_out:
        head.write(name, b"")
    head.write("etc-ssh/ssh_host_ed25519_key", b"host key")
    head.spool.job(3).mkdir(mode=0o711)
    (head.spool.job(3) / "input").hardlink_to(head.spool.job(1) / "input")
    (head.spool.job(3) / "main.upstream").symlink_to("input")

    new = restored(head.back_up(place), tmp_path / "new")

    assert {name: ((new / name).read_bytes(), (new / name).stat().st_mode & 0o777) for name in kept} == kept
    assert [name for name in left_out if (new / name).exists()] == []
    assert (new / "head/spool/jobs/3/main.upstream").samefile(new / "head/spool/jobs/1/input")
    assert {(new / name).stat().st_mode & 0o777 for name in ("head", "head/spool", "head/spool/jobs/3")} == {
        0o711
    }
    assert (new / "host-keys/ssh_host_ed25519_key").read_bytes() == b"host key"
    assert Ledger(new / "boot/ledger.db").node("n1").current == "aa"
    assert [path for path in place.rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_restore_neither_wipes_nor_resets_the_nodes_that_were_being_imaged(head, place, tmp_path):
    ledger, now = Ledger(head.layout.root / "boot/ledger.db"), time.time()
    arming, trial = Arming(image="aa", until=now + 600, wipe_state=True), Trial(image="bb", deadline=now)
    trial.booted = True
    ledger.put(Imaging(machine=Machine(name="n1", boot="disk"), armed=arming), "n1")
    ledger.put(Imaging(machine=Machine(name="n2", boot="diskless"), current="aa", trial=trial), "n2")
    (head.layout.root / "images").mkdir()

    def fates(nodes):
        return choose(nodes["n1"], now + 1).image, is_overdue(nodes["n2"], now + 1)

    assert fates(ledger.nodes()) == ("aa", True)
    new = restored(head.back_up(place), tmp_path / "new")
    assert fates(Ledger(new / "boot/ledger.db").nodes()) == (None, False)


def test_a_busy_head_is_copied_with_the_files_of_every_unfinished_job(head, place, tmp_path):
    done = threading.Event()

    def churn():
        """As the head does it: a file comes before its record, and goes after the job is stored as over."""
        number = 0
        while not done.is_set():
            number += 1
            head.write(f"head/spool/jobs/{number}/input", b"%d" % number)
            head.job(number)
            if number > 3:
                head.job(number - 3, State.SUCCEEDED)
                head.spool.drop_job(number - 3)

    (busy := threading.Thread(target=churn)).start()
    try:
        backups = [head.back_up(place, keep=10) for _ in range(6)]
    finally:
        done.set()
        busy.join()
    seen = set()
    for backup in backups:
        new = restored(backup, tmp_path / backup.folder.name)
        with closing(Store(new / "head/muster.db")) as copy:
            for job in copy.jobs(finished_since=2):
                assert (new / f"head/spool/jobs/{job.id}/input").read_bytes() == b"%d" % job.id
                seen.add(job.id)
    assert len(seen) > 4


def test_a_checkpoint_that_was_caught_half_is_left_out(head, place, tmp_path):
    folder = "head/spool/checkpoints/1/main.0"
    for generation, content in ((1, b"whole"), (2, b"half")):
        chunk = checkpoints.Chunk(hashlib.sha256(content).hexdigest(), len(content))
        manifest = checkpoints.Manifest(1, (checkpoints.SavedFile("md.cpt", 0o600, 0, (chunk,)),))
        head.write(f"{folder}/{generation}.json", msgspec.json.encode(manifest))
    head.write(f"{folder}/{hashlib.sha256(b'whole').hexdigest()}", b"whole")
    new = restored(head.back_up(place), tmp_path / "new")
    assert [path.name for path in (new / folder).glob("*.json")] == ["1.json"]


def test_large_files_are_copied_once_and_go_with_their_last_backup(head, place):
    head.job(1)
    path, shared = head.write("head/spool/jobs/1/input", b"a" * LARGE), place / "muster-backups/large"
    head.back_up(place, keep=2)
    (first,) = shared.iterdir()
    before = first.stat()
    head.back_up(place, keep=2)
    assert (first.stat().st_ino, first.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)

    path.write_bytes(b"b" * LARGE)
    head.back_up(place, keep=2)
    assert len(list(shared.iterdir())) == 2
    last = head.back_up(place, keep=2)
    assert [file.read_bytes() for file in shared.iterdir()] == [b"b" * LARGE]
    assert len(all_backups(place)) == 2
    assert find_backup(place) == last


def test_a_backup_that_fails_leaves_nothing_and_costs_no_earlier_one(head, place, monkeypatch):
    good = head.back_up(place, keep=1)
    files = sorted(place.rglob("*"))
    head.write("ca/large", b"a" * LARGE)

    def full(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(take, "sync", full)
    with pytest.raises(OSError, match="No space"):
        head.back_up(place, keep=1)
    assert sorted(place.rglob("*")) == files
    good.verify()


@pytest.mark.parametrize("pattern", ["*Z/files.tar.gz", "large/*", "*Z/manifest.json"])
def test_a_damaged_backup_is_refused_before_anything_is_replaced(head, place, pattern):
    head.write("ca/large", b"a" * LARGE)
    head.back_up(place)
    (victim,) = (place / "muster-backups").glob(pattern)
    victim.write_bytes(victim.read_bytes()[:-9])
    files = sorted(head.layout.root.rglob("*"))
    with pytest.raises(MusterError, match="is damaged"):
        restore(find_backup(place), head.layout)
    assert sorted(head.layout.root.rglob("*")) == files


def test_a_backup_in_a_newer_format_is_refused(head, place):
    manifest = head.back_up(place).folder / "manifest.json"
    manifest.write_text('{"format": 2}')
    with pytest.raises(MusterError, match="has format 2"):
        find_backup(place)


def test_neither_a_blank_head_nor_a_replaced_one_pushes_the_backups_out(head, place, tmp_path):
    new = restored(head.back_up(place), tmp_path / "new")
    take.take_backup(HeadSettings(), Layout(new, new / "head", None), place, keep=1)
    with pytest.raises(MusterError, match="has replaced this one"):
        head.back_up(place)
    with pytest.raises(MusterError, match="backups of another head"):
        Head(tmp_path / "blank", secret="another").back_up(place)


def test_a_folder_that_others_can_read_is_refused(head, place):
    (place / "muster-backups").mkdir(mode=0o755)
    with pytest.raises(MusterError, match="others could read"):
        head.back_up(place)


def test_a_folder_that_would_be_lost_with_the_head_is_refused(head, place):
    with pytest.raises(BadInput, match="would be lost with it"):
        check_elsewhere(place, [head.layout.state])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, pytest.raises(BadInput, match="own memory"):
        check_elsewhere(Path(memory), [])


def test_a_restore_sets_aside_what_was_there(head, place):
    backup = head.back_up(place)
    head.job(1)
    head.store.close()
    aside = restore(backup, head.layout).set_aside
    assert Store(aside / "head/muster.db").job(1)
    assert not Store(head.layout.state / "muster.db").job(1)


@pytest.mark.parametrize("on_trial", [True, False])
def test_the_database_from_before_a_migration_is_used_only_after_a_failed_trial(head, monkeypatch, on_trial):
    state, database = head.layout.state, head.layout.state / "muster.db"
    head.job(1)
    head.store.close()
    if on_trial:
        (state / fallback.ON_TRIAL).touch()
    script = head.write("next.sql", b"ALTER TABLE jobs RENAME TO work")
    with monkeypatch.context() as newer:
        newer.setattr(store, "MIGRATIONS", [*store.MIGRATIONS, script])
        Store(database).close()

    fallback.undo_migration(HeadSettings(state=str(state)))

    if not on_trial:
        with pytest.raises(MusterError, match="newer than this Muster"):
            Store(database)
        return
    assert Store(database).job(1).hold
    assert Store(database).document(Epoch).number > 1
    with closing(sqlite3.connect(store.copy_in_format(database, len(store.MIGRATIONS) + 1))) as newer:
        assert newer.execute("SELECT id FROM work").fetchall() == [(1,)]


@pytest.mark.parametrize(("service", "state"), [("muster-boot", "active"), ("slurmctld", "deactivating")])
def test_nothing_is_restored_under_a_service_that_uses_it(head, place, tmp_path, monkeypatch, service, state):
    (systemctl := tmp_path / "systemctl").write_text(
        f"#!/bin/sh\nshift\nfor unit; do cat {tmp_path}/$unit 2>/dev/null || echo inactive; done\nexit 3\n"
    )
    systemctl.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    key, layout = head.write("ca/key.pem", b"then"), head.layout._replace(services=SERVICES)
    backup = head.back_up(place)
    key.write_bytes(b"now")
    (tmp_path / service).write_text(f"{state}\n")
    with pytest.raises(MusterError, match=f"systemctl stop {service}$"):
        restore(backup, layout)
    assert key.read_bytes() == b"now"
    (tmp_path / service).write_text("failed\n")
    restore(backup, layout)
    assert key.read_bytes() == b"then"
