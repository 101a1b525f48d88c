"""Where the Ansible bundle is: inside the package from a wheel, or around it in a checkout."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
BUNDLE = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parent
OWN_CONFIG = BUNDLE / "ansible.cfg"


def sites_config() -> Path | None:
    """The ansible.cfg that the admin has named, or else the current folder's."""
    if named := os.environ.get("ANSIBLE_CONFIG"):
        return Path(named)
    return here if (here := Path.cwd() / "ansible.cfg").exists() else None


def search_path(kind: str) -> list[Path]:
    """The folders of `images` or `roles`: the site's own, in the current folder, and then Muster's."""
    return list(dict.fromkeys([Path.cwd() / kind, BUNDLE / kind]))
