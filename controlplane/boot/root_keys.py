"""Who may log in to an imaged machine as root, where the inventory does not say."""

import os
from pathlib import Path

from controlplane.machine.blocks import without_block


def keys_that_open_root() -> tuple[str, ...]:
    """On this machine: root's and, if root was reached by sudo, that user's. Restrictions stay on a key.

    Their own public keys count too, for the admin whose controller is the head.
    """
    keys = []
    for user in (os.environ.get("SUDO_USER", "root"), "root"):
        folder = Path(f"~{user}/.ssh").expanduser()
        for file in (folder / "authorized_keys", *sorted(folder.glob("id_*.pub"))):
            if os.access(file, os.R_OK) and not file.name.endswith("-cert.pub") and not file.is_symlink():
                text = file.read_text(errors="replace")
                # Muster's own block is a copy of these, which must not keep a removed key alive.
                keys += _lines(without_block(text, "muster_root")) or _lines(text)
    return tuple(dict.fromkeys(keys))


def _lines(text: str) -> list[str]:
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
