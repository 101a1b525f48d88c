"""What a nanny learns about its host."""

import os
import re
from collections import defaultdict
from pathlib import Path

import psutil

from controlplane.model.nodes import Facts

IMAGE_STAMP = Path("/etc/muster/image")
NVIDIA = Path("/proc/driver/nvidia/gpus")


def gather(gpus: int) -> Facts:
    system, speed = os.uname(), psutil.cpu_freq()
    model = re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return Facts(
        sysname=system.sysname,
        release=system.release,
        version=system.version,
        machine=system.machine,
        cpus=len(os.sched_getaffinity(0)),
        mhz=round(speed.max or speed.current) if speed else 0,
        memory=psutil.virtual_memory().total,
        gpus=gpus,
        image=IMAGE_STAMP.read_text().strip() if IMAGE_STAMP.exists() else None,
        cpu=" ".join(model[1].split()) if model else "",
    )


def cores() -> list[tuple[int, ...]]:
    """The physical cores that this process may use, each as its logical CPUs."""
    siblings = defaultdict(list)
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings[Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()].append(
            cpu
        )
    return [tuple(cpus) for cpus in siblings.values()]


def gpus() -> tuple[str, ...]:
    return tuple(str(number) for number, _ in enumerate(NVIDIA.glob("*")))


def boot() -> str:
    """Changes at every start of the machine, or of the container."""
    init_started = (
        Path("/proc/1/stat").read_bytes().rpartition(b")")[2].split()[19] if os.geteuid() == 0 else b""
    )
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + init_started.decode()
