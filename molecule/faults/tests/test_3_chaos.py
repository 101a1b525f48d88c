"""Many tasks, and faults in a seeded order."""

import json
import os
import random
import time
from contextlib import contextmanager, nullcontext, suppress

import pytest

from controlplane.lab.commands import wait_until
from controlplane.model.errors import MusterError

SETTINGS = {
    "heartbeat": "0.5s",
    "lease": "2s",
    "kill_grace": "1s",
    "spool_reserve": "1M",
    "quarantine_after": 1000,
}
HEAD, SCRATCH = "/var/lib/muster/head", "/var/lib/muster/nanny"
SEED = int(os.environ.get("MUSTER_SEED", "1"))


@pytest.fixture(scope="module")
def small_disks(_lab):
    """In memory, so that they can be filled. A node's is empty after a power cut."""
    _lab.configure(**SETTINGS)
    _lab.on("n0").check_output(
        f"systemctl stop muster-head && cp -a {HEAD} /root/head"
        f" && mount -t tmpfs -o size=64M,mode=711 tmpfs {HEAD}"
        f" && cp -a /root/head/. {HEAD} && systemctl start muster-head"
    )
    for name in _lab.nodes:
        _lab.override(name, "nanny", {"health_every": "1s"})
        _lab.on(name).check_output(
            f"systemctl stop muster-nanny && echo 'tmpfs {SCRATCH} tmpfs size=100M,mode=711' >> /etc/fstab"
            f" && mount {SCRATCH} && systemctl start muster-nanny"
        )


@contextmanager
def full(lab, name, folder):
    lab.on(name).run(f"cat /dev/zero > {folder}/filler")
    try:
        yield
    finally:
        lab.on(name).check_output(f"rm -f {folder}/filler")


def faults(lab, chance):
    """Every kind in turn, in a new order each round."""
    kinds = {
        "kill the head": lambda node: nullcontext(lab.kill("n0")),
        "kill a nanny": lambda node: nullcontext(lab.kill(node)),
        "cut a node's power": lab.powered_off,
        "cut a node off": lab.cut_off,
        "cut the head off": lambda node: lab.cut_off("n0"),
        "fill a node's disk": lambda node: full(lab, node, SCRATCH),
        "fill the head's disk": lambda node: full(lab, "n0", HEAD),
        "fill the destination": lambda node: full(lab, "n0", f"{lab.home}/out"),
    }
    while True:
        yield from chance.sample(list(kinds.items()), len(kinds))


@pytest.mark.parametrize(("tasks", "count"), [(240, 8), pytest.param(2000, 50, marks=pytest.mark.long)])
def test_every_result_is_delivered_exactly_once_and_nothing_is_left_behind(lab, small_disks, tasks, count):
    lab.await_nodes()
    lab.on("n0").check_output(
        f"mkdir {lab.home}/out && mount -t tmpfs -o size=32M,uid=2002 tmpfs {lab.home}/out"
    )
    lab.bo("echo input > data")
    # Tasks are let through a batch with each fault, so that every fault meets some at each stage.
    script = f"""
        batch={lab.shared}/batch$(((MUSTER_INDEX - 1) * {count} / {tasks}))
        until echo $MUSTER_INDEX $MUSTER_ATTEMPT >> {lab.shared}/beats; [ -e $batch ]
        do sleep 0.2; done
        sleep 0.1; (setsid sleep 1000 &); echo $MUSTER_INDEX $MUSTER_ATTEMPT $(cat data) > r$MUSTER_INDEX"""
    job = lab.submit(script, "--array", f"1-{tasks}", "--input", "data", "--to", "out", "--retries", 30)

    chance = random.Random(SEED)
    for batch, (kind, fault) in zip(range(count), faults(lab, chance), strict=False):
        node, lasts = chance.choice(lab.nodes), chance.uniform(0, 5)
        print(f"{batch}: {kind} ({node}) for {lasts:.1f} s")
        (lab.board / f"batch{batch}").touch()
        time.sleep(chance.uniform(0, 0.5))
        with fault(node):
            time.sleep(lasts)

    lab.await_nodes()
    if lab.on("bo@n0").run(f"muster wait {job} --timeout 10m").rc:
        failed = [
            task
            for task in json.loads(lab.bo(f"muster show {job} --json"))["tasks"]
            if task["state"] != "succeeded"
        ]
        assert [task for task in failed if "could not be delivered" not in task["reason"]] == []
        lab.bo(f"muster retry {job}")
        lab.wait(job)

    attempts = {
        task["name"][5:]: len(task["attempts"])
        for task in json.loads(lab.bo(f"muster show {job} --json"))["tasks"]
    }
    assert set(lab.bo("ls -A out").split()) == {f"r{index}" for index in attempts}
    assert sorted(lab.bo("cat out/*").splitlines()) == sorted(
        f"{index} {last} input" for index, last in attempts.items()
    )
    latest = {}
    for index, attempt in map(str.split, lab.lines("beats")):
        assert int(attempt) >= latest.get(index, 0), f"two attempts of task {index} ran at once"
        latest[index] = int(attempt)
    assert len(latest) == tasks
    assert max(attempts.values()) > 1

    strays = (
        f"pgrep -a -u bo -x 'sh|sleep'; find {SCRATCH}/attempts {SCRATCH}/trash {SCRATCH}/kept -mindepth 1"
    )
    for name in lab.nodes:
        with suppress(MusterError):
            wait_until(lambda name=name: not lab.on(name).run(strays).stdout, f"{name} to be clean")
        assert lab.on(name).run(strays).stdout == ""
    wait_until(
        lambda: (
            not lab.on("n0").check_output(
                f"find {HEAD}/spool/incoming {HEAD}/spool/jobs/{job} -type f ! -name '*.std*'"
            )
        ),
        "the spool to be clean",
    )
