"""The packages in an image's root, and why each is there."""

import re
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

NEEDED_BY = "needed by "
# What roles/muster_image asks of mmdebstrap, beside the essential packages.
BOOTSTRAP = ("apt", "ca-certificates", "python3", "python3-apt")
FIELDS = ("db:Status-Status", "binary:Package", "Version", "Essential", "Provides", "Pre-Depends", "Depends")


class Package(NamedTuple):
    name: str
    version: str
    essential: bool
    provides: list[str]  # its own plain name first
    needs: list[list[str]]  # each with its alternatives


def installed(root: Path) -> list[Package]:
    form = "\t".join(f"${{{field}}}" for field in FIELDS) + "\n"
    table = subprocess.check_output(["dpkg-query", f"--admindir={root}/var/lib/dpkg", "-Wf", form], text=True)
    packages = []
    for status, name, version, essential, provides, *needs in (row.split("\t") for row in table.splitlines()):
        if status == "installed":
            relations = [_names(need.split("|")) for need in ",".join(needs).split(",") if need]
            names = _names([name, *provides.split(",")])
            packages.append(Package(name, version, essential == "yes", names, relations))
    return packages


def reasons(packages: Sequence[Package], asked: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """`asked` has each definition's packages, the eldest first. Each chain of needs is a shortest one."""
    providers = {name: package for package in packages for name in package.provides}
    providers |= {package.provides[0]: package for package in packages}
    found: dict[str, str] = {}

    def explain(wanted: Sequence[Package], reason: str) -> None:
        found.update({package.name: reason for package in wanted})
        queue = deque(wanted)
        while queue:
            package = queue.popleft()
            for alternatives in package.needs:
                needed = next((providers[name] for name in alternatives if name in providers), None)
                if needed and needed.name not in found:
                    found[needed.name] = NEEDED_BY + package.name
                    queue.append(needed)

    least = [package for package in packages if package.essential or package.provides[0] in BOOTSTRAP]
    explain(least, "part of the smallest Debian")
    for definition, names in asked.items():
        listed = [providers[name] for name in _names(names) if name in providers]
        explain(listed, f"listed in images/{definition}.yml")
    rest = [package for package in packages if package.name not in found]
    needed = {providers[n].name for p in rest for need in p.needs for n in need if n in providers}
    unlisted = "installed by a role or by the bootstrap"
    explain([package for package in rest if package.name not in needed], unlisted)
    return {package.name: found.get(package.name, unlisted) for package in packages}


def story(name: str, reasons: Mapping[str, str]) -> str:
    """The whole chain, from the package up to what asked for it."""
    reason = reasons[name]
    if not reason.startswith(NEEDED_BY):
        return reason
    return f"{reason}, which is {story(reason.removeprefix(NEEDED_BY), reasons)}"


def python_packages(root: Path) -> dict[str, str]:
    folders = [str(folder) for folder in root.glob("opt/muster/lib/python3*/site-packages")]
    return dict(sorted((found.name.lower(), found.version) for found in distributions(path=folders)))


def _names(relations: Sequence[str]) -> list[str]:
    """Without versions and architectures."""
    return [re.split(r"[ :=(]", relation.strip())[0] for relation in relations if relation.strip()]
