"""What the scenarios' tests share. Connections go by the lab's SSH settings, and so stay inside it."""

import os
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import testinfra

from controlplane.lab import file_server
from controlplane.lab.access import CONFIG, ssh_command
from controlplane.lab.layout import SHARED
from tests.manual.printed import blocks_in

PROJECT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def on():
    """`on("n1")` is that machine as a testinfra host, and `on("ada@n0")` is it for that user."""
    return lambda destination: testinfra.get_host(f"ssh://{destination}", ssh_config=str(CONFIG))


@pytest.fixture(scope="session")
def here():
    """Runs a command on this machine as an admin would: with nothing of Molecule's in its environment."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "MOLECULE_"))}

    def run(*command, status=0, cwd=PROJECT, stdin=subprocess.DEVNULL, **variables):
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env | variables,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run


@pytest.fixture(scope="session")
def nfs():
    """A share that squashes root, as /data on every machine once site.yml has had `variables`.

    VMs mount it by NFS. Containers cannot, and bind it. /data/bo is closed to all but bo.
    """
    (home := SHARED / "nfs/bo").mkdir(mode=0o700, parents=True, exist_ok=True)
    os.chown(home, 2002, 2002)
    mounts = {
        "vm": [{"path": "/data", "source": file_server.SOURCE, "options": "vers=4.1"}],
        "container": [{"path": "/data", "source": "/shared/nfs", "type": "bind"}],
    }
    variables = {
        "lab_mounts": mounts,
        "muster_mounts": "{{ lab_mounts['vm' if inventory_hostname[0] == 'v' else 'container'] }}",
        "muster_shared": ["/data"],
    }
    with file_server.serving(home.parent) as server:
        yield SimpleNamespace(folder=home.parent, variables=variables, server=server)


@pytest.fixture(scope="session")
def as_printed(here, tmp_path_factory):
    """Runs a block of the manual of the site in `cwd`, where it says to, and answers yes if it asks."""

    def run(block, status=0, cwd=PROJECT, **variables):
        folder = tmp_path_factory.mktemp("manual")
        here("muster", "docs", "--out", folder, cwd=cwd, **variables)
        on, commands = blocks_in(folder)[block]
        shell = ["bash", "-e", "-c", commands]
        if on != "site":
            login = "root@n0" if on == "head" else "bo@n0"
            return here(*ssh_command(login), f"cd $(mktemp -d -p ~) && {shlex.join(shell)}", status=status)
        keyboard, terminal = os.openpty()
        with os.fdopen(keyboard, "wb", buffering=0) as typed, os.fdopen(terminal) as stdin:
            typed.write(b"yes\n" * 3)
            return here(*shell, status=status, cwd=cwd, stdin=stdin, **variables)

    return run
