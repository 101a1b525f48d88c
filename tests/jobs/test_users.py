"""Promise 5, between two accounts that every Debian has."""

import os
import pwd

import pytest

from tests.local_cluster import until

pytestmark = pytest.mark.root
ADA, BO = "daemon", "bin"


def test_a_task_runs_as_its_submitter_who_owns_the_results(cluster):
    home, ada = cluster.home_of(ADA), pwd.getpwnam(ADA)
    job = cluster.sh("id -u > who; id -G >> who", user=ADA, cwd=home, env={"USER": "root", "LOGNAME": "root"})
    assert cluster.wait(job).owner == ADA
    who = home / f"muster-{job}/main.0/who"
    assert who.read_text().split() == [str(ada.pw_uid), *map(str, os.getgrouplist(ADA, ada.pw_gid))]
    assert {path.stat().st_uid for path in (who, who.parent, who.parent.parent)} == {ada.pw_uid}


def test_others_see_a_jobs_state_but_not_its_command_files_or_logs(cluster):
    home = cluster.home_of(ADA)
    job = cluster.sh("echo secret; touch secret", "--output", "secret.dat", user=ADA, cwd=home)
    cluster.wait(job, "failed")
    for command in (["show", job, "--json"], ["queue", "--all", "--json"], ["why", job]):
        assert "secret" in cluster.muster(*command, user=ADA).stdout
        seen = cluster.muster(*command, user=BO).stdout
        assert "failed" in seen
        assert "secret" not in seen
    for command in ("logs", "cancel", "retry"):
        assert f"belongs to {ADA}" in cluster.muster(command, job, user=BO, status=1).stderr


def test_another_users_task_can_read_nothing_that_the_daemons_hold(cluster):
    home = cluster.home_of(ADA)
    (home / "input").write_text("xyzzy")
    script = f"cp input copy; echo xyzzy; touch {home}/began; sleep 1000"
    job = cluster.sh(script, "--input", "input", "--env", "KEY=xyzzy", user=ADA, cwd=home)
    next(cluster.client.logs(job, follow=True))
    # By name, since folders that cannot be listed can still be entered.
    paths = [path for path in cluster.folder.rglob("*") if path.is_file()]
    holding = [path for path in paths if b"xyzzy" in path.read_bytes() or path.name == "key.pem"]
    assert len(holding) > 5
    readable = 'for f; do if [ -r "$f" ]; then echo "$f"; fi; done'
    assert (
        cluster.muster(
            "run", "--", "sh", "-c", readable, "sh", *holding, user=BO, cwd=cluster.home_of(BO)
        ).stdout
        == ""
    )


def test_an_input_that_the_user_cannot_read_is_refused_even_through_the_catalog(cluster):
    home = cluster.home_of(BO)
    (private := cluster.cwd / "private").write_text("secret")
    private.chmod(0o600)
    cluster.muster("catalog", "add", name := cluster.cwd.name, private)
    cluster.muster("catalog", "add", f"{name}-on-n1", private, "--node", "n1")
    for given, node in (
        (private, "n1"),
        (f"catalog:{name}", "n1"),
        (f"catalog:{name}-on-n1", "n1"),
        (f"catalog:{name}-on-n1", "n2"),
    ):
        done = cluster.muster(
            "run",
            "--input",
            given,
            "--require",
            f"name={node}",
            "--",
            "cat",
            "private",
            user=BO,
            cwd=home,
            status=None,
        )
        assert done.returncode
        assert "secret" not in done.stdout
    assert "belongs to root" in cluster.muster("catalog", "remove", name, user=BO, status=1).stderr


def test_a_link_among_the_outputs_stays_a_link(cluster):
    home = cluster.home_of(ADA)
    (guarded := cluster.cwd / "guarded").mkdir(mode=0o700)
    (guarded / "file").write_text("secret")
    (home / "out").mkdir()
    os.chown(home / "out", pwd.getpwnam(ADA).pw_uid, -1)
    cluster.wait(
        cluster.sh(f"ln -s {guarded}/file file; ln -s {guarded} dir", "--to", "out", user=ADA, cwd=home)
    )
    assert (home / "out/file").is_symlink()
    cluster.wait(
        cluster.sh("mkdir dir; echo mine > dir/file; echo mine > file", "--to", "out", user=ADA, cwd=home)
    )
    through = cluster.sh(f"ln -s {guarded} dir", "--output", "dir/file", user=ADA, cwd=home)
    cluster.wait(through, "failed")
    assert [path.read_text() for path in guarded.iterdir()] == ["secret"]
    assert not (home / f"muster-{through}").exists()


def test_run_works_from_a_folder_that_the_user_cannot_write(cluster):
    assert cluster.muster("run", "--", "echo", "hi", user=ADA, cwd="/").stdout == "hi\n"
    assert "--to" in cluster.muster("submit", "--", "echo", "hi", user=ADA, cwd="/", status=2).stderr


def test_a_delivery_that_fails_halfway_is_finished_by_retry_with_nothing_twice(cluster):
    home = cluster.home_of(ADA)
    (home / "out/z").mkdir(parents=True)
    os.chown(home / "out", pwd.getpwnam(ADA).pw_uid, -1)
    job = cluster.sh("mkdir z; touch a.txt z/b.txt", "--to", "out", user=ADA, cwd=home)
    assert "Permission denied" in cluster.wait(job, "failed").reason
    (home / "out/z").chmod(0o777)
    cluster.muster("retry", job, user=ADA)
    cluster.wait(job)
    assert sorted(path.name for path in (home / "out").rglob("*")) == ["a.txt", "b.txt", "z"]
    until(lambda: not list(cluster.folder.glob(f"nodes/*/kept/{job}.*")))


def test_results_that_cannot_be_read_are_kept_and_the_program_is_not_run_again(cluster):
    job = cluster.sh("touch good; mkdir -m 000 closed", user=ADA, cwd=cluster.home_of(ADA))
    (task,) = cluster.wait(job, "failed").tasks
    assert (len(task.attempts), "is kept for" in task.notes[0]) == (1, True)
