"""Makes changes to this machine, or only rehearses them, and keeps the account of them."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from controlplane.machine.blocks import with_block
from controlplane.model.errors import MusterError


class Changes:
    def __init__(self, *, rehearsal: bool = False, booting: bool = False, root: Path = Path("/")) -> None:
        self.rehearsal = rehearsal
        self.booting = booting  # then nothing may wait for a service, which may be waiting for us
        self.root = root
        self.made: list[str] = []
        self.warnings: list[str] = []
        self.diffs: list[dict[str, str]] = []
        self.files: set[str] = set()  # all that were looked after, changed or not

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def read(self, name: str) -> str:
        return read(self.path(name))

    def write(self, name: str, text: str, *, mode: int = 0o644, secret: bool = False) -> bool:
        """Returns whether the file differed."""
        self.files.add(name)
        if (before := self.read(name)) == text:
            return False
        self.made.append(f"wrote {name}")
        if not secret:
            shown = {"before": _printable(before), "after": _printable(text)}
            self.diffs.append({"before_header": name, "after_header": name, **shown})
        if not self.rehearsal:
            replace(self.path(name), text, mode)
        return True

    def write_block(self, name: str, block: str, lines: Sequence[str], *, mode: int = 0o644) -> bool:
        return self.write(name, with_block(self.read(name), block, lines), mode=mode)

    def run(self, *command: str) -> None:
        self.made.append(" ".join(command))
        if not self.rehearsal:
            output_of(*command)

    def report(self) -> dict[str, Any]:
        """As Ansible takes it."""
        return {"changed": bool(self.made), "changes": self.made, "diff": self.diffs, "notes": self.warnings}


def output_of(*command: str) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except FileNotFoundError:
        raise MusterError(f"the program {command[0]} is missing on this machine; install it") from None
    if done.returncode:
        raise MusterError(f"`{' '.join(command)}` failed: {done.stderr.strip() or done.returncode}")
    return done.stdout


def read(path: Path) -> str:
    """Any bytes at all, so that what is not Muster's is written back as it was."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except FileNotFoundError:
        return ""


def replace(path: Path, text: str, mode: int, *, durable: bool = True) -> None:
    """Whole or not at all. A file that exists keeps its mode and owner, and a link stays a link."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        if path.exists():
            old = path.stat()
            mode = old.st_mode & 0o777
            if os.geteuid() == 0:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
        os.fchmod(file.fileno(), mode)
        file.write(text.encode(errors="surrogateescape"))
        file.flush()
        if durable:
            os.fsync(file)
    draft.replace(path)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
