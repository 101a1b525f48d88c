"""What a dispatcher has sent out, noted before it is sent and until it is cleared away.

After a restart this tells an attempt that never began from one whose traces are gone.
"""

import asyncio
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from controlplane.model.errors import MusterError
from controlplane.system.files import sync

Entry = TypeVar("Entry")


class Ledger(Generic[Entry]):
    def __init__(self, folder: Path, kind: type[Entry]) -> None:
        self._folder, self._kind = folder, kind
        folder.mkdir(mode=0o700, exist_ok=True)

    def read(self) -> dict[str, Entry]:
        entries = {}
        for path in self._folder.glob("*.json"):
            try:
                entries[path.stem] = msgspec.json.decode(path.read_bytes(), type=self._kind)
            except msgspec.DecodeError as error:
                raise MusterError(f"{path}: {error}; it is damaged, or from a newer Muster") from None
        return entries

    async def write(self, name: str, entry: Entry) -> None:
        await asyncio.to_thread(self._write, self._folder / f"{name}.json", msgspec.json.encode(entry))

    def strike(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)

    def _write(self, path: Path, text: bytes) -> None:
        draft = path.with_suffix(".new")
        draft.write_bytes(text)
        sync(draft)
        draft.replace(path)
        sync(self._folder)
