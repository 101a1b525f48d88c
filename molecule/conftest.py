"""What the scenarios' tests share. Connections go by the lab's SSH settings, and so stay inside it."""

import os
import subprocess
from pathlib import Path

import pytest
import testinfra

from controlplane.lab.access import CONFIG

PROJECT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def on():
    """`on("n1")` is that machine as a testinfra host, and `on("ada@n0")` is it for that user."""
    return lambda destination: testinfra.get_host(f"ssh://{destination}", ssh_config=str(CONFIG))


@pytest.fixture(scope="session")
def here():
    """Runs a command on this machine as an admin would: with nothing of Molecule's in its environment."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("ANSIBLE_", "MOLECULE_"))}

    def run(*command, status=0, cwd=PROJECT, **variables):
        done = subprocess.run(
            command,
            cwd=cwd,
            env=env | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    return run
