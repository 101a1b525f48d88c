"""Health checks drain a node while they fail."""

import asyncio
import fcntl
import subprocess
import sys

import pytest

from controlplane.model.settings import NannySettings
from controlplane.nanny import health
from tests.local_cluster import until


def drains(cluster):
    return {drain.owner: drain.reason for drain in cluster.node("n1").drains}


def test_a_sites_script_drains_the_node_and_lifts_only_its_own_drain(new_cluster):
    cluster = new_cluster.start(nodes=1, health_every="0.1s")
    (script := cluster.folder / "health.d/fans").parent.mkdir()
    (draft := cluster.cwd / "draft").write_text(f"#!/bin/sh\n! cat {cluster.cwd}/broken 2>/dev/null\n")
    draft.chmod(0o755)
    (cluster.cwd / "broken").write_text("fan 2 has stopped\n")
    draft.rename(script)
    assert until(lambda: drains(cluster)) == {"health:fans": "fan 2 has stopped"}
    assert "still drained by health:fans" in cluster.muster("resume", "n1").stderr
    cluster.muster("drain", "n1", "--reason", "by hand")
    (cluster.cwd / "broken").unlink()
    until(lambda: drains(cluster) == {"admin": "by hand"})


def test_a_node_short_of_scratch_space_takes_no_task(new_cluster):
    cluster = new_cluster.start(nodes=1, min_scratch="1000T")
    assert "min_scratch is 1000T" in drains(cluster)["health:scratch"]
    job = cluster.submit("--", "true")
    assert "is drained" in cluster.client.why(job)
    cluster.start(nodes=1, min_scratch="1K")
    cluster.wait(job)


def test_skew_and_a_disk_that_cannot_be_written_are_named(tmp_path):
    def problems(state, skew):
        return asyncio.run(health.check(NannySettings(head_host="", state=state, min_scratch=0), skew))

    assert problems(str(tmp_path), 29) == {}
    assert problems(str(tmp_path), -90) == {"clock": "clock skew: it is 1m30s behind the head"}
    assert "cannot write in /sys" in problems("/sys", 0)["disk"]


def test_a_node_takes_work_as_soon_as_its_sites_roles_have_run(new_cluster, tmp_path):
    (delivered := tmp_path / "delivered").write_text("licences\n")
    cluster = new_cluster.start(nodes=1, awaits="licences,sssd", delivered=delivered, health_every="1h")
    assert "waiting for muster_node_roles (sssd)" in drains(cluster)["health:roles"]
    job = cluster.submit("--", "true")
    delivered.write_text("licences sssd\n")
    cluster.wait(job)


def test_a_missing_mount_is_named_and_a_probe_that_is_stuck_gets_no_company(tmp_path):
    def problems(*mounts):
        settings = NannySettings(head_host="", state=str(tmp_path), min_scratch=0, mounts=mounts)
        return asyncio.run(health.check(settings, 0))

    assert problems("/proc") == {}
    assert problems("/proc", str(tmp_path)) == {"mounts": f"{tmp_path} is not mounted"}
    with (tmp_path / "probe-proc").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert problems("/proc")["mounts"].startswith("/proc hangs")


# A FUSE file system whose server never says a word.
HUNG = """
import asyncio, os, psutil, subprocess, sys
from controlplane.model.settings import NannySettings
from controlplane.nanny import health

server = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={server},rootmode=40000,user_id=0,group_id=0"
subprocess.run(["mount", "-ic", "-t", "fuse", "-o", options, "hung", "/mnt"], pass_fds=[server], check=True)
settings = NannySettings(head_host="", state=sys.argv[1], mounts=("/mnt",), mount_timeout=0.2)

async def main():
    for _ in range(4):
        print((await health.check(settings, 0))["mounts"])
    while psutil.Process().children():
        await asyncio.sleep(0.01)

asyncio.run(main())
"""


@pytest.mark.root
def test_a_hung_mount_is_named_and_leaves_no_process_behind(tmp_path):
    said = subprocess.check_output(["unshare", "--mount", sys.executable, "-c", HUNG, tmp_path], timeout=60)
    assert said == b"/mnt hangs: it gave no answer within 0.2s\n" * 4
