"""What building images and running the lab ask of this machine."""

import os
import shutil

from controlplane.model.errors import MusterError


def require_root(purpose: str, command: str = "") -> None:
    if os.geteuid():
        raise MusterError(f"{purpose} needs root; " + (f"run `{command}`" if command else "run it with sudo"))


def require_tools(**packages: str) -> None:
    """Each keyword is a program, with `_` for `-`, and its value the Debian package that has it."""
    if missing := {package for tool, package in packages.items() if not shutil.which(tool.replace("_", "-"))}:
        raise MusterError(f"some programs are missing; run: apt-get install {' '.join(sorted(missing))}")
