"""Where a head keeps the parts of a backup."""

from pathlib import Path
from typing import NamedTuple

from controlplane.model.backups import HOST_KEYS, STATE
from controlplane.model.settings import HeadSettings

HEAD, DATABASE, IMAGES, HOST_KEYS_PART = "head", "muster.db", "images", "host-keys"
# Each writes to a part of a backup, or would go on with keys that it has read from one.
SERVICES = (
    "muster-head",
    "muster-boot",
    "muster-catch-up",
    "muster-backup",
    "muster-renew",
    "muster-nanny",
    "slurmctld",
    "munge",
)


class Layout(NamedTuple):
    root: Path = Path(STATE)
    state: Path = Path(HeadSettings().state)
    host_keys: Path | None = Path(HOST_KEYS.path)  # a local cluster has none
    services: tuple[str, ...] = SERVICES  # nor any of these

    def place_of(self, part: str) -> Path:
        return self.state if part == HEAD else self.root / part
