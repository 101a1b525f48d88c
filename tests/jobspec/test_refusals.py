"""What the `muster` command says when the mistake is in a path, a file's bytes or the surroundings."""

import subprocess

import pytest

from tests.local_cluster import Cluster

HOSTS = "[head]\nn0\n[compute]\nn1 muster_comment=café\n"
TOO_LONG = "a" * 300  # unlike a closed folder, this stops root too


@pytest.fixture
def no_cluster(tmp_path):
    return Cluster(tmp_path)


@pytest.mark.parametrize(
    "command",
    [["submit"], ["catalog", "add", "name"], ["inventory", "check", "-i"], ["local", "start", "--config"]],
)
def test_a_path_that_cannot_be_looked_up_is_bad_input(no_cluster, command):
    assert "File name too long; " in no_cluster.muster(*command, TOO_LONG, status=2).stderr


def test_a_local_cluster_needs_a_folder_that_can_be_used(no_cluster):
    said = no_cluster.muster("local", "start", env={"MUSTER_DIR": f"/{TOO_LONG}"}, status=2).stderr
    assert "set MUSTER_DIR" in said


@pytest.mark.root
def test_root_does_not_start_another_users_local_cluster(no_cluster):
    no_cluster.folder.mkdir()
    (plan := no_cluster.folder / "local.json").write_text("{}")
    subprocess.run(["chown", "nobody", plan], check=True)
    assert "start it as that user" in no_cluster.muster("local", "start", status=2).stderr


def test_a_setting_that_is_not_utf8_is_refused(no_cluster):
    assert "not UTF-8" in no_cluster.muster("local", "start", "--set", "cluster=\udcff", status=2).stderr


def test_a_second_file_does_not_become_a_yaml_jobs_command(no_cluster):
    (no_cluster.cwd / "a.yml").write_text("command: echo a")
    assert "one file at a time" in no_cluster.muster("submit", "a.yml", "b.yml", status=2).stderr


@pytest.mark.parametrize(("command", "said"), [(["queue"], "space"), (["run", "echo", "hi"], "muster logs")])
def test_output_to_a_full_disk_is_a_plain_failure(cluster, command, said):
    words = ["sh", "-c", '"$@" >/dev/full', "sh", *cluster.command(*command)]
    done = subprocess.run(words, cwd=cluster.cwd, env=cluster.env, capture_output=True, text=True)
    assert done.returncode
    assert said in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (HOSTS.encode("utf-8-sig"), "hosts:1: it starts with a byte order mark"),
        (f"n1 muster_slots=8\n{HOSTS}".encode("utf-8-sig"), "hosts:1: it starts with a byte order mark"),
        (HOSTS.encode("utf-16"), "hosts: Ansible cannot read UTF-16"),
    ],
    ids=["before a group", "before a host", "UTF-16"],
)
@pytest.mark.parametrize("source", ["site", "site/hosts"])
def test_an_inventory_that_ansible_would_misread_is_told_why(no_cluster, source, content, said):
    (no_cluster.cwd / "site").mkdir()
    (no_cluster.cwd / "site/hosts").write_bytes(content)
    assert said in no_cluster.muster("inventory", "check", "-i", source, status=2).stderr


def test_an_inventory_is_checked_with_no_home_and_no_utf8_locale(no_cluster):
    (no_cluster.cwd / "hosts").write_text(HOSTS, "utf-8")
    done = no_cluster.muster("inventory", "check", "-i", "hosts", env={"HOME": "/dev/null", "LC_ALL": "C"})
    assert "is good" in done.stdout


def test_in_a_sites_folder_its_inventory_is_checked_without_being_named(no_cluster):
    assert "name the inventory with -i" in no_cluster.muster("inventory", "check", status=2).stderr
    (no_cluster.cwd / "inventory").mkdir()
    (no_cluster.cwd / "inventory/hosts").write_text(HOSTS, "utf-8")
    no_cluster.muster("init", ".")
    assert "is good" in no_cluster.muster("inventory", "check").stdout


def test_a_new_sites_inventory_is_understood_from_outside_it(no_cluster):
    no_cluster.muster("init", "site")
    done = no_cluster.muster("inventory", "check", "-i", "site/inventory", status=None)
    # The last two while a lab is up. Only root can unlock the passwords of its BMCs.
    answers = ("has no machines", "is good", "muster_bmc: it cannot be worked out")
    assert any(answer in done.stdout + done.stderr for answer in answers), done.stderr
