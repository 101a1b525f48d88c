"""Shared file systems and a site's own roles, on a cluster that is running."""

import os
import subprocess
from contextlib import contextmanager

import pytest

from controlplane.lab.commands import wait_until
from controlplane.lab.layout import SHARED

ROLE = "- ansible.builtin.copy: {dest: /etc/licence, content: sesame, mode: '0644'}"
QUICK = {"health_every": "0.5s", "mount_timeout": "2s"}


@pytest.fixture
def drains(nodes):
    return lambda name: {drain["owner"]: drain["reason"] for drain in nodes()[name]["drains"]}


@contextmanager
def hung(on, name, path):
    """Covers the path with a FUSE file system whose server never says a word."""
    shown = on(name).check_output("readlink /proc/1/ns/mnt")
    inside = subprocess.check_output(
        ["lsns", "--noheadings", "--output=PID", shown[5:-1]], text=True
    ).split()[0]
    server = os.open("/dev/fuse", os.O_RDWR)
    try:
        options = f"fd={server},rootmode=40000,user_id=0,group_id=0"
        mount = ["mount", "-ic", "-t", "fuse", "-o", options, "hung", path]
        subprocess.run(
            ["nsenter", "--mount", "--pid", f"--target={inside}", *mount], pass_fds=[server], check=True
        )
        yield
    finally:
        os.close(server)
        on(name).check_output(f"umount -cl {path}")


def test_a_node_takes_work_only_with_its_mounts_and_its_sites_roles(on, site, drains, reboot, tmp_path):
    (tmp_path / "licence/tasks").mkdir(parents=True)
    (tmp_path / "licence/tasks/main.yml").write_text(ROLE)
    (SHARED / "data").mkdir(exist_ok=True)
    (SHARED / "data").chmod(0o1777)
    parts = {
        "env": {"ANSIBLE_ROLES_PATH": f"roles:{tmp_path}"},
        "muster_mounts": [{"path": "/data", "source": "/shared/data", "type": "bind"}],
        "muster_node_roles": ["licence"],
        "muster_node_settings": QUICK,
    }
    site(**parts)
    run = "cd /data && muster run --in-place --require name=%s -- cp /etc/licence %s"
    on("bo@n0").check_output(run, "n4", "first")
    assert (SHARED / "data/first").read_text() == "sesame"
    assert '"/data"' in on("n0").file("/etc/muster/head.json").content_string

    on("n1").check_output("umount /data")
    wait_until(lambda: drains("n1") == {"health:mounts": "/data is not mounted"}, "n1 to be drained")
    with hung(on, "n2", "/data"):
        wait_until(lambda: "/data hangs" in drains("n2").get("health:mounts", ""), "n2 to be drained")
        assert int(on("n2").run("pgrep --count --exact stat").stdout) <= 1
    wait_until(lambda: not drains("n2"), "n2 to take work again")
    reboot("n3", new_root=True)
    wait_until(lambda: list(drains("n3")) == ["health:roles"], "n3 to wait for its secret")

    site(**parts)
    wait_until(lambda: not drains("n1") and not drains("n3"), "both to take work again")
    on("bo@n0").check_output(run, "n3", "second")


@pytest.mark.long
def test_a_shared_home_covers_a_disk_nodes_own_at_every_boot(on, site, reboot):
    (SHARED / "homes").mkdir(exist_ok=True)
    (SHARED / "homes/mark").touch()
    on("n3").check_output("touch /home/own")
    site("--limit=n3", muster_mounts=[{"path": "/home", "source": "/shared/homes", "type": "bind"}])
    for _ in range(2):
        wait_until(lambda: on("n3").check_output("ls /home") == "mark", "the shared /home")
        reboot("n3")
    site("--limit=n3")
    assert on("n3").file("/home/own").exists


@pytest.mark.long
def test_a_mount_that_is_missing_at_boot_holds_up_nothing_but_work(on, site, drains, reboot):
    (source := SHARED / "fickle").mkdir(exist_ok=True)
    site("--limit=n1,n3", muster_mounts=[{"path": "/data", "source": "/shared/fickle", "type": "bind"}])
    source.rmdir()
    source.symlink_to("/nowhere/at/all")
    reboot("n3")
    wait_until(lambda: drains("n3") == {"health:mounts": "/data is not mounted"}, "n3 to be drained")
    site()
    assert drains("n3") == {}
    assert on("n1").run("mountpoint /data").rc != 0
