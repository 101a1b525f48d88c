"""Who may log in to an imaged node as root, where the inventory does not say."""

import os
from pathlib import Path


def keys_that_open_root() -> tuple[str, ...]:
    """On this machine: root's and, if root was reached by sudo, that user's. Restrictions stay on a key.

    Their own public keys count too, for the admin whose controller is the head.
    """
    keys = []
    for user in (os.environ.get("SUDO_USER", "root"), "root"):
        folder = Path(f"~{user}/.ssh").expanduser()
        for file in (folder / "authorized_keys", *sorted(folder.glob("id_*.pub"))):
            if os.access(file, os.R_OK) and not file.name.endswith("-cert.pub"):
                keys += map(str.strip, file.read_text(errors="replace").split("\n"))
    return tuple(key for key in dict.fromkeys(keys) if key and not key.startswith("#"))
