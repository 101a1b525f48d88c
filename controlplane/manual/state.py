"""What the manual shows of the live cluster.

It is filtered before a copy is saved in the site's folder. It holds nothing that changes by the minute, such
as who is up or busy, so that the manual changes only when the cluster does.
"""

from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from controlplane.model.errors import BadInput
from controlplane.model.images import Image

STATE = "state.json"


class Seen(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A machine, as it last reported itself."""

    image: str | None = None
    previous: str | None = None
    cpu: str = ""
    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    slots: int = 0


class Smoke(Struct, frozen=True):
    approved: bool
    at: float
    lines: tuple[str, ...]


class State(Struct, frozen=True, kw_only=True):
    format: Literal[1] = 1
    cluster: str
    head: str
    machines: dict[str, Seen] = {}
    images: list[Image] = []  # those on the head, the newest first
    smoke: dict[str, Smoke] = {}  # by image

    def filtered(self, discreet: Callable[[str], str]) -> "State":
        """Fit to be saved or shown. The reports are its only free text."""
        smoke = {
            image: replace(result, lines=tuple(map(discreet, result.lines)))
            for image, result in self.smoke.items()
        }
        return replace(self, smoke=smoke)

    def encoded(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self, order="sorted"), indent=1).decode() + "\n"


def read_state(path: Path) -> State:
    try:
        return msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=State)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(
            f"{path} is not a saved state that this Muster can read ({error}); "
            "remove it, or have site.yml write it again"
        ) from None
