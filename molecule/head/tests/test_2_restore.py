"""The head is destroyed, and a machine with only Debian and sshd takes its place."""

import json
from types import SimpleNamespace

import pytest

from controlplane.lab.layout import SHARED

BACKUPS = str(SHARED / "server/files")
HOST_KEY = "/var/lib/muster/identity/ssh/ssh_host_ed25519_key"
NODE_KEY = "/var/lib/muster/identity/node/cert.pem"


@pytest.fixture(scope="module")
def lost(site, on, here, jobs, as_printed):
    """At the backup, `steady` and `over` run. Then `over` ends, and `late` starts in its place."""
    jobs.submit("steady", "over", "late", "queued")
    jobs.await_start("steady", "over")
    assert "/mnt/backups/muster-backups/" in as_printed("backup", cwd=site)
    jobs.complete_once("over")
    jobs.await_start("late")
    was = SimpleNamespace(
        disk=json.loads(on("n0").check_output("muster-disk status")),
        host_key=on("n0").file(HOST_KEY).sha256sum,
        certificate=on("n1").file(NODE_KEY).sha256sum,
    )
    here("muster", "lab", "wipe", "n0")
    here("muster", "lab", "up", "--image", "n0=debian", cwd=site)
    assert not on("n0").file("/var/lib/muster").exists
    return was


@pytest.mark.long
def test_a_new_machine_that_fails_its_first_trial_goes_back_to_debian(site, on, here, lost):
    restore = ("muster", "rebuild-head", "--backup", BACKUPS)
    assert "Nothing was restored" in here(*restore, cwd=site, status=1)
    said = here(*restore, "--yes", "--image", lost.disk["previous"], cwd=site, status=1)
    assert "It is on its former system" in " ".join(said.split())
    assert not on("n0").file("/etc/muster/image").exists


def test_the_head_is_restored_and_no_job_runs_twice(site, on, jobs, as_printed, has_its_items, lost):
    assert "1 job may have run already" in as_printed("restore", cwd=site, BACKUPS=BACKUPS)

    assert json.loads(on("n0").check_output("muster-disk status"))["current"] == lost.disk["current"]
    assert on("n0").file(HOST_KEY).sha256sum == lost.host_key
    assert on("n1").file(NODE_KEY).sha256sum == lost.certificate
    has_its_items()
    jobs.complete_once("steady", "late", "queued")

    assert "has ended since the backup" in as_printed("held", cwd=site)
    assert on("bo@n0").run(f"muster release {jobs.ids['over']}").rc == 1
    on("ada@n0").check_output(f"muster cancel {jobs.ids['over']}")
    assert jobs.starts("over") == 1
    jobs.submit("new")
    assert jobs.ids["new"] > jobs.ids["queued"] + 10_000
    jobs.complete_once("new")


def test_the_timer_shows_a_failed_backup_at_login_until_one_succeeds(on, lost):
    head = on("n0")
    head.check_output("umount /mnt/backups")
    assert head.run("systemctl start muster-backup").rc
    assert "FAILED" in head.file("/etc/motd.d/muster-backup").content_string
    assert "own disk" in head.check_output("journalctl --sync; journalctl --unit muster-backup")
    head.check_output("systemctl start mnt-backups.mount && systemctl start muster-backup")
    assert not head.file("/etc/motd.d/muster-backup").exists
    assert len(json.loads(head.check_output("muster backup list --json"))) >= 2
