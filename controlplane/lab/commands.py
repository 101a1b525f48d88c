"""Running this machine's tools, and waiting for what they set going."""

import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from controlplane.model.errors import MusterError


def run(*command: str | Path, script: str = "") -> str:
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:
        raise MusterError(f"`{shlex.join(map(str, command))}` failed: {done.stderr.strip()}")
    return done.stdout


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 30) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise MusterError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(0.1)
