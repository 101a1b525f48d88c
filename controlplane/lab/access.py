"""The way into the lab: its SSH keys and settings."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from controlplane.lab.commands import run
from controlplane.lab.layout import LAB, SWITCH, Machine
from controlplane.lab.network import inside

SSH = LAB / "ssh"
CONFIG, KEY, KNOWN_HOSTS = SSH / "config", SSH / "key", SSH / "known_hosts"
# ssh itself then opens no socket, whatever address it is given.
PROXY = f"{shlex.join(inside(SWITCH))} nc %h %p"


def ssh_command(destination: str, *options: str) -> list[str]:
    """What to put before a shell command, to run it on [USER@]MACHINE."""
    return ["ssh", "-F", str(CONFIG), *options, "--", destination]


def hang_up(machine: Machine | None = None) -> None:
    """Close the shared connections to one machine or to all, which would otherwise wait on the dead."""
    for socket in SSH.glob(f"*@{machine.address if machine else '*'}"):
        subprocess.run(ssh_command("lab", "-S", str(socket), "-O", "exit"), capture_output=True)


def write_access(machines: Sequence[Machine]) -> str:
    """Returns the public key that opens every account."""
    SSH.mkdir(mode=0o700, exist_ok=True)
    KNOWN_HOSTS.touch()
    CONFIG.write_text(ssh_config(machines))
    return _key_pair(KEY)


def admit(machine: Machine, disk: Path, host_keys: str) -> None:
    """Its host key is made here and put on its disk, so not even the first connection goes unchecked."""
    with KNOWN_HOSTS.open("a") as known:
        known.write(f"{machine.address} {_key_pair(disk / host_keys / 'ssh_host_ed25519_key')}\n")
    (disk / "root/.ssh").mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copyfile(f"{KEY}.pub", disk / "root/.ssh/authorized_keys")


def ssh_config(machines: Sequence[Machine]) -> str:
    settings = {
        "ProxyCommand": PROXY,
        "User": "root",
        "IdentityFile": KEY,
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": KNOWN_HOSTS,
        "GlobalKnownHostsFile": LAB / "machines/n0/disk/var/lib/muster/ca/known_hosts",  # for the VMs
        "StrictHostKeyChecking": "yes",
        "ControlMaster": "auto",
        "ControlPath": f"{SSH}/%r@%h",
        "ControlPersist": "10m",
        "ConnectTimeout": 30,
        "ServerAliveInterval": 10,
    }
    names = [f"Host {machine.name}\n  HostName {machine.address}\n" for machine in machines]
    return "".join([*(f"{key} {value}\n" for key, value in settings.items()), *names])


def _key_pair(path: Path) -> str:
    public = path.with_suffix(".pub")
    if not public.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "muster-lab", "-f", path)
    return public.read_text().strip()
