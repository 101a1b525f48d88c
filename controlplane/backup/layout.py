"""Where a head keeps the parts of a backup."""

from pathlib import Path
from typing import NamedTuple

from controlplane.model.backups import HOST_KEYS, STATE
from controlplane.model.settings import HeadSettings

HEAD, DATABASE, IMAGES, HOST_KEYS_PART = "head", "muster.db", "images", "host-keys"


class Layout(NamedTuple):
    root: Path = Path(STATE)
    state: Path = Path(HeadSettings().state)
    host_keys: Path | None = Path(HOST_KEYS.path)  # a local cluster has none

    def place_of(self, part: str) -> Path:
        return self.state if part == HEAD else self.root / part
