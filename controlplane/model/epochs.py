"""Epochs. Each restore from a backup begins one, in which every node first tells the head what it ran."""

import re
from hashlib import blake2b
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, json

from controlplane.model.jobs import AbsolutePath, Count, Natural, Seconds, Text
from controlplane.model.records import User

# On each of a nanny's requests: `NUMBER.SEAL`, of the latest epoch that it has joined.
STAMP_HEADER = "Muster-Epoch"
NO_STAMP = "0."
_ATTEMPT_ID = r"\A([0-9]{1,15})\.([A-Za-z0-9_][A-Za-z0-9_-]{0,63})\.([0-9]{1,16})\.([0-9a-f]{1,15})\Z"


def epoch_of(stamp: str) -> int:
    return int(found[1]) if (found := re.match(r"([0-9]{1,18})\.", stamp)) else 0


class AttemptName(NamedTuple):
    """What an attempt's id says."""

    job: int
    step: str
    number: int  # the task's index
    serial: int  # microseconds on the head's clock, and higher for each attempt

    @property
    def task(self) -> str:
        return f"{self.step}.{self.number}"


def parse_attempt(attempt: str) -> AttemptName | None:
    found = re.match(_ATTEMPT_ID, attempt)
    return AttemptName(int(found[1]), found[2], int(found[3]), int(found[4], 16)) if found else None


def seal(secret: str, *facts: object) -> str:
    """Only a head can make it, so a restored one may believe these facts when a node brings them back."""
    return blake2b(json.encode(facts), key=secret.encode(), digest_size=16).hexdigest()


class Sighting(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Enough of an attempt for a head that has never heard of it to see it through."""

    user: User
    job_name: Annotated[Text, Meta(max_length=256)]
    folder: AbsolutePath  # of submission
    alone: bool  # it is its job's only task
    nodes: Annotated[tuple[str, ...], Meta(min_length=1)]
    slots: Count
    memory: Natural = 0
    gpus: tuple[str, ...] = ()
    time: Seconds | None = None
    restartable: bool
    seal: str = ""  # of the attempt's id, its user, its folder and its nodes


class Testimony(Struct, frozen=True, kw_only=True):
    """What a node has, and has had."""

    incarnation: str
    present: dict[str, Sighting | None]  # by attempt
    departed: dict[
        Annotated[int, Meta(lt=10**15)], int
    ]  # for each job, the highest serial among its attempts that are gone
    forgotten: int = 0  # jobs whose highest serial is up to this may be left out


class Restoration(Struct, kw_only=True):
    taken_at: float  # of the backup
    last_job: int  # that the backup knows
    horizon: int  # of an unfinished job, the backup knows the attempts up to this serial, and no others
    silent: set[str]  # the nodes that have yet to testify
    gathering: bool = True  # no node is admitted yet
    lost_jobs: set[int] = set()  # submitted after the backup, and seen by some node


class Epoch(Struct, kw_only=True):
    number: int
    secret: str  # for seals, so that no node can make up an epoch or a task
    restoration: Restoration | None = None
    superseded: bool = False


class HeldJob(Struct):
    id: int
    name: str
    owner: str
    waiting: int
    running: int
    reason: str


class Holds(Struct):
    """The answer to `muster held`."""

    jobs: list[HeldJob]
    backup_taken_at: float | None = None
    silent: list[str] = []
    lost_jobs: list[int] = []
