"""What an image's root holds: its files, and anything that must not be copied to every node."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from controlplane.model.images import INITRD, KERNEL
from controlplane.provision.files import file_digest
from controlplane.provision.image_diff import File

IDENTITY = re.compile(
    r"etc/machine-id|var/lib/dbus/machine-id|etc/ssh/ssh_host_.*|etc/munge/.*\.key|etc/krb5\.keytab"
    r"|var/lib/systemd/(random-seed|credential\.secret)|var/lib/muster/.*"
)
PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)
PASSWORDS = [
    ("etc/shadow", re.compile(rb"^[^:\n]+:!?\$", re.MULTILINE)),
    ("etc/apt/", re.compile(rb"^[^#\n]*(://[^/\s:]+:[^/\s]+@|\bpassword[ \t]+\S)", re.MULTILINE)),
]
# Packages ship sample keys under /usr, which are nobody's secret.
SEARCHED = ("etc", "home", "opt", "root", "srv", "usr/local", "var")
LARGEST_KEY_FILE = 2**20


def boot_files(root: Path) -> dict[str, Path]:
    """Debian links to the newest kernel and initrd from the top of the root."""
    links = [root / name for name in (KERNEL, INITRD) if (root / name).is_symlink()]
    return {link.name: root / str(link.readlink()).lstrip("/") for link in links}


def listing(root: Path) -> dict[str, File]:
    """Every file and link. Python's compiled files only echo their sources."""
    owners = {
        place: owned.stem
        for owned in root.glob("var/lib/dpkg/info/*.list")
        for place in owned.read_text(errors="replace").splitlines()
    }
    owners |= {f"/{record.relative_to(root)}": record.stem for record in root.glob("var/lib/dpkg/info/*.*")}
    files = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(folder, name) for name in (*names, *folders)):
            if stat.S_ISDIR((status := path.lstat()).st_mode):
                continue
            place = os.fsencode(str(path).removeprefix(str(root))).decode(errors="replace")
            content = file_digest(path) if stat.S_ISREG(status.st_mode) else ""
            files[place] = File(
                ascii(str(path.readlink())) if stat.S_ISLNK(status.st_mode) else content,
                f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid}",
                owners.get(place) or owners.get(place.removeprefix("/usr"), ""),
            )
    return files


def secrets(root: Path) -> Iterator[str]:
    """A sentence for each."""
    for top in SEARCHED:
        for folder, _, names in os.walk(root / top):
            for path in (Path(folder, name) for name in names):
                if path.is_symlink() or not path.is_file() or not (size := path.stat().st_size):
                    continue
                place = str(path.relative_to(root))
                if IDENTITY.fullmatch(place):
                    yield f"/{place} belongs to one machine"
                elif any(place.startswith(at) and form.search(path.read_bytes()) for at, form in PASSWORDS):
                    yield f"/{place} holds a password"
                elif size <= LARGEST_KEY_FILE and PRIVATE_KEY.search(path.read_bytes()):
                    yield f"/{place} holds a private key"
