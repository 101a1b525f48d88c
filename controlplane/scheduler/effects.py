"""What the scheduler asks of the head, which stores first and acts afterwards."""

from dataclasses import dataclass

from controlplane.model.records import Ending, JobRecord, TaskRecord, Usage
from controlplane.scheduler.work import LiveTask


@dataclass(frozen=True, slots=True)
class Save:
    record: JobRecord | TaskRecord | Usage


@dataclass(frozen=True, slots=True)
class Start:
    task: LiveTask
    attempt: str


@dataclass(frozen=True, slots=True)
class Steer:
    """The running attempt is to stop, or has a new time limit."""

    task: LiveTask


@dataclass(frozen=True, slots=True)
class Deliver:
    task: LiveTask
    ending: Ending


@dataclass(frozen=True, slots=True)
class Quarantine:
    node: str
    evidence: str


@dataclass(frozen=True, slots=True)
class Decided:
    """A decision worth a line in the log."""

    sentence: str


Effect = Save | Start | Steer | Deliver | Quarantine | Decided
