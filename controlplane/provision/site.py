"""A site folder: one cluster's own inventory, images and roles, beside a link to Muster's bundle."""

import configparser
import io
from pathlib import Path

from controlplane.model.errors import BadInput
from controlplane.provision.bundle import BUNDLE, OWN_CONFIG
from controlplane.provision.files import files_under

LINK = "muster"
COPIED = ("examples/water", "images")
SITE_PLAYBOOK = f"""\
# Plays of your own may go before and after Muster's.
- name: Set up the cluster
  ansible.builtin.import_playbook: {LINK}/site.yml
"""


def init_site(folder: Path) -> list[Path]:
    """Returns the files written. None is overwritten, and the link is renewed, so this also mends a clone."""
    link = folder / LINK
    if not OWN_CONFIG.exists():
        raise BadInput("this Muster is a head's or a node's, with no playbooks; install your own with pip")
    if folder.resolve() == BUNDLE:
        raise BadInput(f"{folder} is Muster's own folder, where site.yml works already; name a new one")
    if link.exists() and not link.is_symlink():
        raise BadInput(f"{link} is in the way of the link to Muster's playbooks; move it")
    files = {
        "ansible.cfg": _ansible_settings().encode(),
        "site.yml": SITE_PLAYBOOK.encode(),
        ".gitignore": f"/{LINK}\n".encode(),
    }
    copied = [path for part in COPIED for path in files_under(BUNDLE / part)]
    if not (folder / "inventory").exists():  # the lab must not join a real cluster's inventory
        copied.append(BUNDLE / "inventory/lab.yml")
    files |= {str(path.relative_to(BUNDLE)): path.read_bytes() for path in copied}
    missing = {folder / name: data for name, data in files.items() if not (folder / name).exists()}
    for path, data in missing.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    (folder / "roles").mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(BUNDLE)
    return list(missing)


def _ansible_settings() -> str:
    """The bundle's own, with each search path leading to the site first, and then through the link."""
    settings = configparser.ConfigParser(interpolation=None)
    settings.read(OWN_CONFIG)
    for key, value in settings["defaults"].items():
        if value.startswith(("roles", "plugins/")):
            settings["defaults"][key] = f"{value}:{LINK}/{value}"
    settings.write(text := io.StringIO())
    return text.getvalue()
