"""The wheels that a machine's daemons run from, gathered on the controller so that nodes need no internet.

They are the versions that the controller itself runs. What is pure Python is packed again from what is
installed here, which also serves a Muster that came from a checkout or a git URL. The rest is downloaded.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Sequence
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from controlplane.model.errors import BadInput, MusterError
from controlplane.provision.bundle import PACKAGE
from controlplane.provision.files import files_under, folder_digest, locked, publishing, value_digest

NODE_LIBRARIES = (
    *("aiohttp", "click", "clustershell", "cryptography", "jinja2", "msgspec", "pip", "psutil"),
    *("prometheus-client", "pyyaml", "tzdata", "uvloop"),
)
HEAD_LIBRARIES = ("fabric",)
OLDEST_GLIBC = 36  # Debian 12's, 2.36
PURE = "py3-none-any"
# What an installer writes beside a package's own metadata.
INSTALLERS_OWN = {"INSTALLER", "RECORD", "REQUESTED", "direct_url.json", "uv_build.json", "uv_cache.json"}


class Target(NamedTuple):
    python: str  # such as 3.13
    machine: str  # such as x86_64


def wheels(target: Target, *, head: bool = False, extra: Sequence[str] = ()) -> list[Path]:
    """All that a node needs, or a head. `extra` holds a site's own requirements or project folders."""
    found = [_own_wheel(), *_libraries(target, NODE_LIBRARIES)]
    if head:
        found += _libraries(target, HEAD_LIBRARIES)
    for requirement in extra:
        found += _site_package(target, requirement)
    return list({project_of(wheel): wheel for wheel in found}.values())


def runtime_digest() -> str:
    """Changes with Muster's code and with the versions of its libraries."""
    here = Target(f"{sys.version_info.major}.{sys.version_info.minor}", "")
    libraries = requirements(here, (*NODE_LIBRARIES, *HEAD_LIBRARIES))
    return value_digest([_own_code(), {name: found and found.version for name, found in libraries.items()}])


def project_of(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def requirements(target: Target, names: Iterable[str]) -> dict[str, Distribution | None]:
    """The named libraries and all that they need on the target, each as it is installed here, if it is."""
    environment = {
        "python_version": target.python,
        "python_full_version": f"{target.python}.0",
        "platform_machine": target.machine,
        "extra": "",
    }
    found: dict[str, Distribution | None] = {}
    wanted = list(names)
    while wanted:
        name = canonicalize_name(wanted.pop())
        if name in found:
            continue
        try:
            found[name] = installed = distribution(name)
        except PackageNotFoundError:  # only an older Python than ours needs it
            found[name] = None
            continue
        needs = map(Requirement, installed.requires or [])
        wanted += [need.name for need in needs if not need.marker or need.marker.evaluate(environment)]
    return found


def _entry(*key: object) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "muster/wheelhouse-1" / value_digest(key)[:32]


def _own_code() -> dict[str, bytes]:
    paths = (path for path in files_under(PACKAGE) if not path.is_relative_to(PACKAGE / "bundle"))
    return {str(path.relative_to(PACKAGE.parent)): path.read_bytes() for path in paths}


def _own_wheel() -> Path:
    ours = distribution("muster-cluster")
    contents = _contents(ours, only="*.dist-info/*") | _own_code()
    folder = _entry(contents)
    with locked(folder.parent):
        if not folder.exists():
            with publishing(folder) as draft:
                _pack(ours, contents, draft)
    return next(folder.iterdir())


def _libraries(target: Target, names: Sequence[str]) -> list[Path]:
    needed = requirements(target, names)
    pins = {name: f"{name}=={found.version}" if found else name for name, found in needed.items()}
    folder = _entry(target, pins)
    with locked(folder.parent):
        if not folder.exists():
            with publishing(folder) as draft:
                for name, found in needed.items():
                    if found and f"Tag: {PURE}" in (found.read_text("WHEEL") or ""):
                        _pack(found, _contents(found), draft)
                        del pins[name]
                _download(target, pins.values(), draft)
    return files_under(folder)


def _site_package(target: Target, requirement: str) -> list[Path]:
    """That package alone: pip would fetch whatever a plug-in depends on, Muster itself included."""
    source = Path(requirement)
    is_local = requirement.startswith((".", "/"))
    if is_local and not source.is_dir():
        raise BadInput(f"there is no folder {source.resolve()}; name a Python project, or a requirement")
    folder = _entry(target, folder_digest(source) if is_local else requirement)
    with locked(folder.parent):
        if not folder.exists():
            with publishing(folder) as draft, tempfile.TemporaryDirectory() as work:
                if is_local:  # a build leaves files in its folder, which would count as a change
                    _pip("wheel", "--wheel-dir", draft, shutil.copytree(source, Path(work, "project")))
                else:
                    _download(target, [requirement], draft)
    return files_under(folder)


def _contents(installed: Distribution, only: str = "*") -> dict[str, bytes]:
    """Scripts are made again on install, and manual pages are not missed."""
    return {
        str(file): file.read_binary()
        for file in installed.files or []
        if file.match(only)
        and not {"..", "__pycache__"} & set(file.parts)
        and file.name not in INSTALLERS_OWN
    }


def _pack(installed: Distribution, contents: dict[str, bytes], folder: Path) -> None:
    """The same contents give the same bytes, whenever they are packed."""
    info = next(name for name in contents if name.endswith(".dist-info/WHEEL") and name.count("/") == 1)
    record = info.replace("/WHEEL", "/RECORD")
    lines = []
    name = canonicalize_name(installed.name).replace("-", "_")
    with zipfile.ZipFile(folder / f"{name}-{installed.version}-{PURE}.whl", "w") as wheel:
        for path, data in sorted(contents.items()):
            wheel.writestr(zipfile.ZipInfo(path), data, zipfile.ZIP_DEFLATED)
            digest = urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            lines.append(f"{path},sha256={digest},{len(data)}\n")
        wheel.writestr(zipfile.ZipInfo(record), "".join([*lines, f"{record},,\n"]))


def _download(target: Target, pins: Iterable[str], folder: Path) -> None:
    # pip takes each of these tags literally, and does not count the older ones as included.
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, OLDEST_GLIBC + 1))]
    platforms = [f"--platform={tag}_{target.machine}" for tag in reversed(tags)]
    _pip(
        "download",
        "--only-binary=:all:",
        f"--python-version={target.python}",
        *platforms,
        f"--dest={folder}",
        "--",
        *pins,
    )


def _pip(command: str, *arguments: str | Path) -> None:
    pip = [sys.executable, "-m", "pip", command, "--quiet", "--no-input", "--no-deps"]
    done = subprocess.run([*pip, *arguments], capture_output=True, text=True)
    if done.returncode:
        raise MusterError(f"pip could not gather the nodes' Python packages:\n{done.stderr.strip()}")
