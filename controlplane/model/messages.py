"""What a nanny and the head say over their WebSocket, as MessagePack.

Unknown fields are ignored, so adding one with a default keeps a head and an older nanny talking.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, Struct, msgpack

from controlplane.model.nodes import Profile
from controlplane.model.orders import Control, Order, Progress
from controlplane.model.records import Ending, User

PROTOCOL = 1
MAX_FRAME = 256 * 2**20
FRAME_TARGET = 2**20


class Message(Struct, frozen=True, tag=True):
    pass


class Hello(Message, frozen=True):
    """First on every connection."""

    protocol: int
    profile: Profile
    attempts: tuple[str, ...]  # all that it has and that were not released


class Health(Message, frozen=True):
    problems: dict[str, str]  # by check


class Progressed(Message, frozen=True):
    attempt: str
    progress: Progress


class Saved(Message, frozen=True):
    """A task that runs in place has written a checkpoint."""

    attempt: str


class Ended(Message, frozen=True):
    """Its processes are gone, and its logs and results are with the head. Repeated until it is released."""

    attempt: str
    ending: Ending


class Refused(Message, frozen=True):
    attempt: str


class SignOff(Message, frozen=True):
    pass


News = Hello | Health | Progressed | Saved | Ended | Refused | SignOff


class Report(Struct, frozen=True, omit_defaults=True):
    """A frame from the nanny. With no news it is a heartbeat."""

    sent_at: float  # on the node's CLOCK_BOOTTIME
    lease_left: float
    load: float
    leaving: bool = False
    news: tuple[News, ...] = ()


class Run(Message, frozen=True):
    order: Order
    control: Control


class Steer(Message, frozen=True):
    attempt: str
    control: Control


class Release(Message, frozen=True):
    """The head needs nothing more of the attempt. Whatever of it still runs is killed."""

    attempt: str
    keep: bool = False  # its directory, since delivery failed


class Lend(Message, frozen=True):
    """Another node wants a catalogued file that lies on this one."""

    token: str
    user: User
    path: str
    submitted_at: float


class Leave(Message, frozen=True):
    pass


Instruction = Run | Steer | Release | Lend | Leave


class Reply(Struct, frozen=True):
    """A frame from the head. The nanny obeys the instructions first, and only then takes the lease."""

    acked: float  # the `sent_at` from which the lease counts
    lease: float
    heartbeat: float
    jitter: float
    wall: float
    instructions: tuple[Instruction, ...] = ()
    more: bool = False  # instructions follow in another frame, and the lease waits for them


def batches(messages: Sequence[Message]) -> list[tuple[Any, ...]]:
    """At least one, and each small enough for a frame. They are encoded already, to learn their sizes."""
    found: list[list[Raw]] = [[]]
    size = 0
    for encoded in map(msgpack.encode, messages):
        if size > FRAME_TARGET:
            found.append([])
            size = 0
        found[-1].append(Raw(encoded))
        size += len(encoded)
    return [tuple(batch) for batch in found]
