"""Who may log in to an imaged node as root, where the inventory does not say."""

import os
import pwd
from pathlib import Path

from controlplane.system.accounts import acting_as


def keys_that_open_root() -> tuple[str, ...]:
    """On this machine: root's and, if root was reached by sudo, that user's."""
    keys = []
    for user in map(pwd.getpwnam, (os.environ.get("SUDO_USER", "root"), "root")):
        with acting_as(user):  # a home may be closed to root
            keys += keys_in(Path(user.pw_dir, ".ssh"))
    return tuple(dict.fromkeys(keys))


def keys_in(folder: Path) -> list[str]:
    """Restrictions stay on a key. The owner's own keys count, for the admin whose controller is the head."""
    own = [file for file in sorted(folder.glob("id_*.pub")) if not file.name.endswith("-cert.pub")]
    texts = [
        file.read_text(errors="replace") for file in (folder / "authorized_keys", *own) if file.is_file()
    ]
    lines = (line.strip() for text in texts for line in text.split("\n"))
    return [line for line in lines if line and not line.startswith("#")]
