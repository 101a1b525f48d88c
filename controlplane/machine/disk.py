"""What a description asks of a machine's own disk: the kernel's options, and the paths to keep."""

import subprocess
from pathlib import Path

from controlplane.model.errors import MusterError
from controlplane.model.machines import Machine

DISK = Path("/run/muster-disk")
BLOCK_SIZE = 1024  # of a GRUB environment block


def settle(machine: Machine, *, rehearse: bool = False) -> bool:
    """On a running machine. Paths are kept at once, and options go to the next image. True for a change."""
    home = DISK / "muster"
    if not home.is_dir():
        return False
    new_options = _read(home / "options") != _options(machine)
    new_paths = _read(home / "kept").split() != sorted(machine.persistent)
    if new_options and not rehearse:
        (home / "options.new").write_text(_options(machine))
        (home / "options.new").replace(home / "options")
    if new_paths and not rehearse:
        done = subprocess.run(["muster-disk", "keep", *machine.persistent], capture_output=True, text=True)
        if done.returncode:
            raise MusterError(done.stderr.strip())
    return new_options or new_paths


def record(disk: Path, machine: Machine) -> None:
    """On a disk that is being installed."""
    (disk / "muster").mkdir(mode=0o700, exist_ok=True)
    (disk / "muster/options").write_text(_options(machine))
    (disk / "muster/kept").write_text("".join(f"{path}\n" for path in sorted(machine.persistent)))


def _options(machine: Machine) -> str:
    return f"# GRUB Environment Block\noptions={machine.kernel_options}\n".ljust(BLOCK_SIZE, "#")


def _read(path: Path) -> str:
    return path.read_text() if path.exists() else ""
