"""Smoke jobs: ordinary job files, packed on the controller for their way to the head."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from controlplane.model.errors import BadInput
from controlplane.provision.files import files_under, is_executable

LARGEST = 16 * 2**20


class Packed(TypedDict):
    data: str
    executable: bool


def pack_jobs(folders: Iterable[str]) -> dict[str, Packed]:
    """A file in a later folder replaces that of the same name in an earlier."""
    return {name: file for folder in folders for name, file in _pack(Path(folder)).items()}


def _pack(folder: Path) -> dict[str, Packed]:
    if not any(folder.glob("*.yml")):
        raise BadInput(
            f"{folder.absolute()} has no *.yml job; correct muster_smoke_jobs or muster_smoke_suite"
        )
    files = files_under(folder)
    if sum(path.stat().st_size for path in files) > LARGEST:
        raise BadInput(
            f"{folder.absolute()} holds over 16 MiB; keep only the smoke jobs and their inputs in it"
        )
    return {
        str(path.relative_to(folder)): Packed(
            data=b64encode(path.read_bytes()).decode(), executable=is_executable(path)
        )
        for path in files
    }


def unpack_jobs(files: Mapping[str, Packed], folder: Path) -> None:
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b64decode(file["data"]))
        (folder / name).chmod(0o755 if file["executable"] else 0o644)
