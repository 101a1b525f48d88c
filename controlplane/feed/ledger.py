"""The feeder's folder. Each step of a unit is on disk before the next begins, and may be repeated.

feed.json       what the folder is for
open/CLAIM/     claim.json, results/ and, from a server, unit/
done/UNIT/      the same folder once it is reported, less unit/
"""

import fcntl
import os
import secrets
import shutil
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from controlplane.model.errors import BadInput, MusterError

FORMAT = 1
Stored = TypeVar("Stored")


class Purpose(Struct):
    format: int
    source: str
    head: str  # a job's id means nothing to another


class Report(Struct):
    unit: str
    outcome: str
    detail: str = ""
    exit_code: int | None = None
    job: int | None = None


class Claim(Struct):
    """One request for a unit, and what came of it. The id names it to the source, and is its job's key."""

    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    unit: str = ""  # empty until the source has answered
    job: int | None = None
    report: Report | None = None


class Ledger:
    def __init__(self, folder: Path, source: str, head: Path) -> None:
        self.folder, self._open, self._done = folder, folder / "open", folder / "done"
        for path in (self._open, self._done):
            path.mkdir(parents=True, exist_ok=True)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MusterError(f"another `muster feed` is using {folder}") from None
        self._check(Purpose(FORMAT, source, str(head.resolve())))
        self.claims: list[Claim] = []
        for place in sorted(self._open.iterdir()):
            if (place / "claim.json").exists():
                self.claims.append(_read(place / "claim.json", Claim))
            elif not any(place.glob("results/*")):
                shutil.rmtree(place, ignore_errors=True)  # half made or half dropped

    def _check(self, wanted: Purpose) -> None:
        if not (file := self.folder / "feed.json").exists():
            _write(file, wanted)
        found = _read(file, Purpose)
        if found.format > FORMAT:
            raise MusterError(f"{self.folder} was made by a newer Muster; upgrade this one")
        if found != wanted:
            raise BadInput(
                f"{self.folder} is for {found.source} and the head at {found.head}; give --to another folder"
            )

    def place(self, claim: Claim) -> Path:
        return self._open / claim.id

    def results(self, claim: Claim) -> Path:
        return self.place(claim) / "results"

    def taken(self) -> set[str]:
        return {path.name for path in self._done.iterdir()} | {claim.unit for claim in self.claims}

    def new_claim(self) -> Claim:
        claim = Claim(secrets.token_hex(16))
        self.results(claim).mkdir(parents=True)
        self.save(claim)
        sync(self._open)
        self.claims.append(claim)
        return claim

    def save(self, claim: Claim) -> None:
        _write(self.place(claim) / "claim.json", claim)

    def drop(self, claim: Claim) -> None:
        """One that got no unit."""
        shutil.rmtree(self.place(claim))
        self.claims.remove(claim)

    def close(self, claim: Claim) -> None:
        shutil.rmtree(self.place(claim) / "unit", ignore_errors=True)
        # A server may hand out a unit a second time.
        name = f"{claim.unit}.{claim.id}" if (self._done / claim.unit).exists() else claim.unit
        self.place(claim).rename(self._done / name)
        sync(self._done)
        self.claims.remove(claim)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write(path: Path, value: object) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    sync(draft)
    draft.rename(path)
    sync(path.parent)


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise MusterError(f"{path} is damaged ({error}); restore it") from None
