"""What is known of a node."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

NODE_NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
LABEL_NAME = r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"

# Owners of drains. People share one, so that any admin can lift what another drained.
MANUAL = "admin"
REIMAGE = "reimage"


class Facts(Struct, frozen=True):
    sysname: str
    release: str
    version: str
    machine: str
    cpus: int
    mhz: int
    memory: int
    gpus: int
    image: str | None
    cpu: str = ""  # its model, where the kernel names one


class Profile(Struct, frozen=True):
    """What a node announces: its facts, where it listens, and what it offers."""

    facts: Facts
    host: str
    port: int
    slots: Annotated[int, Meta(ge=1)]
    memory: int
    gpus: tuple[str, ...] = ()  # as CUDA_VISIBLE_DEVICES names them
    labels: dict[str, str] = {}
    comment: str = ""
    hours: str = ""
    has_nanny: bool = True
    # Changes when the node reboots or loses its state, and with it the memory of what it was given.
    incarnation: str = ""


class Liveness(StrEnum):
    UP = "up"
    SUSPECT = "suspect"
    LOST = "lost"
    LEAVING = "leaving"
    LEFT = "left"


class Drain(Struct, frozen=True):
    owner: str
    reason: str
    at: float
    move: bool = False  # checkpointed tasks leave at their next checkpoint
    by: str = ""  # the admin, where a person asked for it


class Ban(Struct, frozen=True):
    """An entry of the blacklist."""

    node: str
    comment: str
    at: float
    by: str


class Node(Struct):
    """All that is stored of a node."""

    name: str
    profile: Profile
    state: Liveness
    seen_at: float
    drains: dict[str, Drain] = {}
    ban: Ban | None = None
    # Why it is suspect or lost, where that is known.
    trouble: str = ""
    # The dispatcher that places work here by itself, such as slurm. Muster's scheduler then keeps off.
    engine: str | None = None
