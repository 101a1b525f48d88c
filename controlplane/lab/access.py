"""The way into the lab: its SSH keys and settings, and the inventory that uses them."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import yaml

from controlplane.lab.commands import run
from controlplane.lab.layout import INTERFACE, INVENTORY, LAB, NETWORK, SWITCH, Machine
from controlplane.lab.network import inside

SSH = LAB / "ssh"
CONFIG, KEY, KNOWN_HOSTS = SSH / "config", SSH / "key", SSH / "known_hosts"
HOST_KEY = "etc/ssh/ssh_host_ed25519_key"
# ssh itself then opens no socket, whatever address it is given.
PROXY = f"{shlex.join(inside(SWITCH))} nc %h %p"
SLOTS = 2


def ssh_command(destination: str, *options: str) -> list[str]:
    """What to put before a shell command, to run it on [USER@]MACHINE."""
    return ["ssh", "-F", str(CONFIG), *options, "--", destination]


def hang_up(machine: Machine | None = None) -> None:
    """Close the shared connections to one machine or to all, which would otherwise wait on the dead."""
    for socket in SSH.glob(f"*@{machine.address if machine else '*'}"):
        subprocess.run(ssh_command("lab", "-S", str(socket), "-O", "exit"), capture_output=True)


def write_access(machines: Sequence[Machine]) -> None:
    """Host keys are made here and put on the volumes, so not even the first connection goes unchecked."""
    SSH.mkdir(mode=0o700, exist_ok=True)
    public_key = _key_pair(KEY)
    known = []
    for machine in machines:
        known.append(f"{machine.address} {_key_pair(machine.volume / HOST_KEY)}\n")
        (machine.volume / "root/.ssh").mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copyfile(f"{KEY}.pub", machine.volume / "root/.ssh/authorized_keys")
    KNOWN_HOSTS.write_text("".join(known))
    CONFIG.write_text(ssh_config(machines))
    draft = INVENTORY.with_suffix(".new")
    draft.write_text(yaml.safe_dump(inventory(machines, public_key), sort_keys=False))
    draft.replace(INVENTORY)


def inventory(machines: Sequence[Machine], public_key: str) -> dict[str, object]:
    head, *nodes = machines
    return {
        "all": {
            "vars": {
                "muster_cluster": "lab",
                "muster_network": str(NETWORK),
                "muster_interface": INTERFACE,
                "muster_users": [
                    {"name": "ada", "uid": 2001, "admin": True, "ssh_keys": [public_key]},
                    {"name": "bo", "uid": 2002, "ssh_keys": [public_key]},
                ],
            }
        },
        "head": {"hosts": {head.name: _host(head)}},
        "compute": {"vars": {"muster_slots": SLOTS}, "hosts": {node.name: _host(node) for node in nodes}},
    }


def _host(machine: Machine) -> dict[str, str]:
    return {
        "ansible_host": str(machine.address),
        "ansible_user": "root",
        "ansible_connection": "ssh",
        # Either of these keeps ssh inside the lab. As host variables, they outrank a site's group_vars.
        "ansible_ssh_args": f"-F {CONFIG}",
        "ansible_ssh_common_args": f"-o {shlex.quote(f'ProxyCommand={PROXY}')}",
        "muster_mac": machine.mac,
    }


def ssh_config(machines: Sequence[Machine]) -> str:
    settings = {
        "ProxyCommand": PROXY,
        "User": "root",
        "IdentityFile": KEY,
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": KNOWN_HOSTS,
        "StrictHostKeyChecking": "yes",
        "ControlMaster": "auto",
        "ControlPath": f"{SSH}/%r@%h",
        "ControlPersist": "10m",
        "ConnectTimeout": 10,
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
