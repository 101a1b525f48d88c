"""What a machine with no nanny would have announced."""

from controlplane.model.errors import MusterError
from controlplane.model.nodes import Facts, Profile
from controlplane.model.settings import SshHost

ASK = r"""
uname -s; uname -r; uname -v; uname -m; nproc
echo "$(sed -n 's/^cpu MHz[^0-9]*\([0-9]*\).*/\1/p' /proc/cpuinfo | head -n 1)"
sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo
ls /proc/driver/nvidia/gpus 2>/dev/null | wc -l
echo "$(cat /etc/muster/image 2>/dev/null)"
"""


def profile(host: SshHost, port: int, answer: str) -> Profile:
    try:
        sysname, release, version, machine, *numbers, image = answer.splitlines()
        cpus, mhz, kilobytes, gpus = (int(number or 0) for number in numbers)
    except ValueError:
        raise MusterError("its facts cannot be read; does its login shell print something?") from None
    return Profile(
        Facts(sysname, release, version, machine, cpus, mhz, 1024 * kilobytes, gpus, image or None),
        host.host,
        port,
        host.slots or cpus,
        1024 * kilobytes,
        tuple(map(str, range(gpus))),
        host.labels,
        host.comment,
        host.hours,
        has_nanny=False,
    )
