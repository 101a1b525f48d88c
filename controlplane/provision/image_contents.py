"""What an image's root holds: its packages, and anything that must not be copied to every node."""

import os
import re
import subprocess
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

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


def debian_packages(root: Path) -> dict[str, str]:
    query = [
        "dpkg-query",
        f"--admindir={root}/var/lib/dpkg",
        "-Wf",
        "${db:Status-Status} ${binary:Package} ${Version}\n",
    ]
    rows = map(str.split, subprocess.check_output(query, text=True).splitlines())
    return {row[1]: row[2] for row in rows if row[0] == "installed"}


def python_packages(root: Path) -> dict[str, str]:
    folders = [str(folder) for folder in root.glob("opt/muster/lib/python3*/site-packages")]
    return dict(sorted((found.name.lower(), found.version) for found in distributions(path=folders)))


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
