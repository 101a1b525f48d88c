"""What the scheduler asks of the head, which stores first and acts afterwards."""

from msgspec import Struct

from controlplane.model.records import Ending, JobRecord, TaskRecord, Usage
from controlplane.scheduler.work import LiveTask


class Save(Struct, frozen=True):
    record: JobRecord | TaskRecord | Usage


class Start(Struct, frozen=True):
    task: LiveTask
    attempt: str


class Steer(Struct, frozen=True):
    """The running attempt is to stop, or has a new time limit."""

    task: LiveTask


class Deliver(Struct, frozen=True):
    task: LiveTask
    ending: Ending


class Quarantine(Struct, frozen=True):
    node: str
    evidence: str


class Decided(Struct, frozen=True):
    """A decision worth a line in the log."""

    sentence: str


Effect = Save | Start | Steer | Deliver | Quarantine | Decided
