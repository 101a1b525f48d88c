"""The YAML files in images/, read and checked."""

import re
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import yaml
from msgspec import Struct

from controlplane.model.errors import BadInput, suggest
from controlplane.provision.bundle import search_path
from controlplane.provision.files import file_digest, folder_digest, is_executable, value_digest

RELEASES = {"12": "bookworm", "13": "trixie", "bookworm": "bookworm", "trixie": "trixie"}
KEYS = ("parent", "release", "sources", "packages", "roles", "files")
LARGEST = 2**20
NAME = re.compile(r"[a-z][a-z0-9_-]{0,62}")
# apt reads a trailing dash as "remove".
PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](:[a-z0-9]+)?(=[A-Za-z0-9+.:~-]+)?")
SOURCE = re.compile(r"deb +(\[[^]\n]*\] +)?\S+:\S+( +\S+)+")


class Definition(Struct, frozen=True, kw_only=True):
    name: str
    parent: "Definition | None"
    release: str
    sources: list[str]
    packages: list[str]
    roles: list[str]
    files: dict[str, Path]  # by their place in the image

    def lineage(self) -> list["Definition"]:
        """Its ancestors, the eldest first, and then itself."""
        return [*(self.parent.lineage() if self.parent else []), self]

    def sites_roles(self) -> list[str]:
        return [role for role in self.roles if not role.startswith("muster_")]

    def musters_roles(self) -> list[str]:
        """Those of the whole line. They come last in every build, and alone when only Muster has changed."""
        roles = (role for ancestor in self.lineage() for role in ancestor.roles)
        return list(dict.fromkeys(role for role in roles if role.startswith("muster_")))

    def digest(self) -> str:
        """Changes with what the definition says or names, and not with its comments or its folder."""
        files = {place: (file_digest(path), is_executable(path)) for place, path in self.files.items()}
        # One of a site's roles may call on another, so they all count.
        known = known_roles() if self.sites_roles() else {}
        contents = {
            role: folder_digest(path) for role, path in known.items() if not role.startswith("muster_")
        }
        return value_digest(
            [self.name, self.release, self.sources, sorted(self.packages), self.roles, contents, files]
        )


def known_definitions() -> dict[str, Path]:
    return {path.stem: path for folder in reversed(search_path("images")) for path in folder.glob("*.yml")}


def known_roles() -> dict[str, Path]:
    return {path.name: path for folder in reversed(search_path("roles")) for path in folder.glob("*/")}


def read_definition(name: str, children: tuple[str, ...] = ()) -> Definition:
    known = known_definitions()
    if name not in known:
        raise BadInput(f"there is no images/{name}.yml; {suggest(name, known)}")
    try:
        return _definition(known[name], _load(known[name]), children)
    except msgspec.ValidationError as error:
        raise BadInput(f"{known[name]}: {str(error).replace('$.', '')}") from None
    except (BadInput, OSError, yaml.YAMLError) as error:
        raise BadInput(f"{known[name]}: {error}") from None


class _Typed(Struct):
    parent: str = ""
    release: str = ""
    sources: list[str] = []
    packages: list[str] = []
    roles: list[str] = []
    files: dict[str, str] = {}


class _Loader(yaml.BaseLoader):
    """Reads every value as text, and refuses a key given twice, where YAML would drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise BadInput(f"line {key.start_mark.line + 1}: {key.value} is given twice; join the two")
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def _load(path: Path) -> _Typed:
    if path.stat().st_size > LARGEST:
        raise BadInput("a definition may have 1 MiB at most")
    try:
        with path.open("rb") as file:
            document = yaml.load(file, _Loader)
    except RecursionError:
        raise BadInput("it is nested too deeply; a definition holds only plain lists") from None
    if not isinstance(document, dict):
        raise BadInput("a definition is a mapping, such as `parent: base` and `packages: [tcsh]`")
    for key in document:
        if key not in KEYS:
            raise BadInput(f"there is no key {key!r}; {suggest(key, KEYS)}")
    return msgspec.convert({key: value for key, value in document.items() if value != ""}, _Typed)


def _definition(path: Path, typed: _Typed, children: tuple[str, ...]) -> Definition:
    name = path.stem
    if not NAME.fullmatch(name):
        raise BadInput("an image's name starts with a letter and has only a-z, 0-9, - and _; rename the file")
    if bool(typed.parent) == bool(typed.release):
        raise BadInput("give either `parent: IMAGE` or, to start from nothing, `release: trixie`")
    if typed.parent in (*children, name):
        raise BadInput(f"parent: {typed.parent} would be its own ancestor; name another")
    if typed.release and typed.release.lower() not in RELEASES:
        raise BadInput(f"release: {typed.release!r} is not supported; {suggest(typed.release, RELEASES)}")
    for source in typed.sources:
        if not SOURCE.fullmatch(source):
            raise BadInput(f"sources: {source!r} is not a line such as `deb [signed-by=KEY] URL SUITE main`")
    for package in typed.packages:
        if not PACKAGE.fullmatch(package):
            raise BadInput(
                f"packages: {package!r} is not NAME or NAME=VERSION; give one a line, in lower case"
            )
    for role in typed.roles:
        if role not in known_roles():
            raise BadInput(f"roles: there is no roles/{role}; {suggest(role, known_roles())}")
    for place, source in typed.files.items():
        if not place.startswith("/") or place.endswith("/") or ".." in PurePosixPath(place).parts:
            raise BadInput(f"files: {place!r} is not a file's full path in the image, such as /etc/motd")
        if not (path.parent / source).is_file():
            raise BadInput(
                f"files: {path.parent / source} is not a file; name one, relative to the definition"
            )
    parent = read_definition(typed.parent, (*children, name)) if typed.parent else None
    return Definition(
        name=name,
        parent=parent,
        release=parent.release if parent else RELEASES[typed.release.lower()],
        sources=typed.sources,
        packages=typed.packages,
        roles=typed.roles,
        files={place: path.parent / source for place, source in typed.files.items()},
    )
