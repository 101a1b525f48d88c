"""What building images and running the lab ask of this machine."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from controlplane.model.errors import MusterError


def with_sudo(arguments: str) -> str:
    """The command to type. sudo has a PATH of its own, which leads to no muster, or to a head's."""
    return f"sudo {shlex.quote(str(Path(sys.executable).with_name('muster')))} {arguments}"


def require_root(purpose: str, arguments: str = "...") -> None:
    if os.geteuid():
        raise MusterError(f"{purpose} needs root; run `{with_sudo(arguments)}`")


def require_tools(**packages: str) -> None:
    """Each keyword is a program, with `_` for `-`, and its value the Debian package that has it."""
    if missing := {package for tool, package in packages.items() if not shutil.which(tool.replace("_", "-"))}:
        raise MusterError(f"some programs are missing; run: apt-get install {' '.join(sorted(missing))}")
