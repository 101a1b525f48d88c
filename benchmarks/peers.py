"""The other engines, each set up for throughput. One yields a function that runs so many marked tasks."""

import logging
import os
import secrets
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path

from benchmarks.rig import Marks, until

Run = Callable[[Marks, int], object]
# A program or a module of each.
NEEDS = {"dask": "distributed", "hyperqueue": "hyperqueue", "slurm": "/usr/sbin/slurmctld"}

SLURM_CONF = """
ClusterName=bench
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmdSpoolDir={folder}/spool
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MpiDefault=none
AccountingStorageType=accounting_storage/none
JobAcctGatherType=jobacct_gather/none
JobCompType=jobcomp/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
ReturnToService=2
NodeName=localhost CPUs={slots}
PartitionName=all Nodes=ALL Default=YES
"""


def rate(run: Run, folder: Path, count: int) -> float:
    """Tasks a second. The clock stops at the last mark, so no peer pays for being slow to say so."""
    marks, began = Marks(folder), time.time()
    run(marks, count)
    marks.check(count)
    return count / max(0.001, marks.path.stat().st_mtime - began)


@contextmanager
def xargs(folder: Path, slots: int) -> Iterator[Run]:
    def run(marks: Marks, count: int) -> None:
        numbers = "\n".join(map(str, range(1, count + 1)))
        command = ["xargs", f"-P{slots}", "-n1", *marks.command("$0")]
        subprocess.run(command, input=numbers, text=True, check=True)

    yield run


@contextmanager
def dask(folder: Path, slots: int) -> Iterator[Run]:
    from dask import config
    from distributed import Client, LocalCluster

    def run(marks: Marks, count: int) -> None:
        commands = [marks.command(number) for number in range(1, count + 1)]
        client.gather(client.map(subprocess.check_call, commands, pure=False))

    settings = {"distributed.scheduler.worker-saturation": "inf", "distributed.worker.profile.enabled": False}
    workers = max(count for count in range(1, len(os.sched_getaffinity(0)) + 1) if slots % count == 0)
    with (
        config.set(settings),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=slots // workers,
            dashboard_address=None,
            local_directory=str(folder),
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield run


@contextmanager
def hyperqueue(folder: Path, slots: int) -> Iterator[Run]:
    from hyperqueue import Job
    from hyperqueue.cluster import LocalCluster, WorkerConfig

    def run(marks: Marks, count: int) -> None:
        job = Job(default_workdir=str(folder))
        for number in range(1, count + 1):
            job.program(marks.command(number), stdout=None, stderr=None)
        with (folder / "progress").open("w") as progress, redirect_stderr(progress):
            client.wait_for_jobs([client.submit(job)])

    with LocalCluster(str(folder), WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        yield run


@contextmanager
def slurm(folder: Path, slots: int) -> Iterator[Run]:
    """While it runs, Slurm's own commands find it too."""

    def run(marks: Marks, count: int) -> None:
        script = f"#!/bin/sh\n{marks.command('$SLURM_ARRAY_TASK_ID')[-1]}\n"
        command = ["sbatch", "--quiet", f"--array=1-{count}", "--output=/dev/null"]
        subprocess.run(command, input=script, text=True, cwd=folder, check=True)
        until(lambda: len(marks.numbers()) >= count, "Slurm's tasks", seconds=300, every=0.2)
        until(idle, "Slurm's node to be idle")

    def idle() -> bool:
        return subprocess.run(["sinfo", "-hNo", "%T"], capture_output=True).stdout.strip() == b"idle"

    def start(command: str) -> None:
        daemon = running.enter_context(subprocess.Popen(shlex.split(command), stdout=log, stderr=log))
        running.callback(daemon.terminate)

    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    (folder / "slurm.conf").write_text(SLURM_CONF.format(folder=folder, slots=slots))
    (folder / "munge.key").touch(mode=0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    files = " ".join(f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log"))
    with (folder / "output").open("w") as log, ExitStack() as running:
        start(f"/usr/sbin/munged -F --force --socket={folder}/munge.socket {files}")
        until((folder / "munge.socket").exists, "munged")
        start("/usr/sbin/slurmctld -D")
        until(lambda: subprocess.check_output(["ss", "-Hltn", "sport = 6817"]), "slurmctld")
        start("/usr/sbin/slurmd -D")
        until(idle, "slurmd")
        yield run


def main(name: str, folder: Path, slots: int, count: int) -> None:
    with {"dask": dask, "hyperqueue": hyperqueue, "slurm": slurm}[name](folder, slots) as run:
        rate(run, folder, 2 * slots)  # to warm it up
        (folder / "rate").write_text(str(rate(run, folder, count)))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:]))
