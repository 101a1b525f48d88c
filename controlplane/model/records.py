"""What is stored of a job as it runs. A change here is a change to the database's format."""

from enum import StrEnum

from msgspec import Struct


class State(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def final(self) -> bool:
        return self in _FINAL


_FINAL = frozenset(State) - {State.WAITING, State.RUNNING}


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    OUT_OF_MEMORY = "out_of_memory"
    TIMED_OUT = "timed_out"
    STALLED = "stalled"
    LOST = "lost"
    STAGING_FAILED = "staging_failed"
    CANCELLED = "cancelled"
    MOVED = "moved"


class User(Struct, frozen=True):
    name: str
    uid: int


class Ending(Struct, frozen=True, omit_defaults=True):
    outcome: Outcome
    detail: str = ""
    exit_code: int | None = None  # as a shell gives it: 128 and the signal's number, for a signal
    cpu_time: float | None = None
    peak_memory: int | None = None
    ago: float = 0.0  # how long before it was reported
    has_files: bool = False  # its results are in the head's spool
    notes: tuple[str, ...] = ()
    node: str | None = None  # of several, the one that it began with
    hopeless: bool = False  # no other node would do better


class Attempt(Struct, omit_defaults=True):
    id: str
    nodes: tuple[str, ...]  # none while another engine has yet to place it
    started_at: float
    restartable: bool  # whether it freezes when its node's lease ends
    incarnations: dict[str, str] = {}  # of its nodes, when it was given to them
    gpus: dict[str, tuple[str, ...]] = {}
    stop: Outcome | None = None  # asked for
    stalled: bool = False
    warning: str = ""  # while it runs
    resumed_from: int | None = None  # the generation of a checkpoint
    saved_at: float | None = None  # of its latest checkpoint
    finished_at: float | None = None
    ending: Ending | None = None
    # Given up for this node's silence, so it may still be there.
    silent_node: str | None = None


class TaskRecord(Struct, omit_defaults=True):
    """Exists from a task's first attempt on, so an array costs nothing until it runs."""

    job: int
    step: str
    position: int
    ready_at: float
    state: State = State.WAITING
    attempts: list[Attempt] = []
    retries_used: int = 0
    failed_on: tuple[str, ...] = ()
    delivering: bool = False
    undelivered: bool = False
    reason: str = ""
    notes: tuple[str, ...] = ()
    finished_at: float | None = None

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].ending is None else None

    @property
    def silent_node(self) -> str | None:
        return self.attempts[-1].silent_node if self.attempts else None


class StepRecord(Struct, omit_defaults=True):
    size: int
    time: float | None  # the limit in force
    ready_at: float | None = None
    opened: int = 0  # the positions below this have a record
    counts: dict[State, int] = {}  # of those
    stalled: int = 0
    verdict: State | None = None  # on the others, once they will never run
    reason: str = ""

    def count(self, state: State) -> int:
        unopened = self.size - self.opened if state is (self.verdict or State.WAITING) else 0
        return self.counts.get(state, 0) + unopened

    @property
    def finished(self) -> bool:
        return not (self.count(State.WAITING) or self.count(State.RUNNING))

    @property
    def succeeded(self) -> bool:
        return self.count(State.SUCCEEDED) == self.size


class Hold(Struct, frozen=True, omit_defaults=True):
    """After a restore, on a job that may have run already. No task of it starts."""

    reason: str
    provisional: bool = False  # it goes by itself, if the nodes that are yet to report clear the job


class JobRecord(Struct, omit_defaults=True):
    id: int
    owner: User
    name: str
    dispatcher: str
    priority: int
    needs: str  # its widest step's resources, in words
    submitted_at: float
    steps: dict[str, StepRecord]
    state: State = State.WAITING
    cancelled: bool = False
    reason: str = ""  # may name files, so it is for the owner and the admins
    notes: int = 0  # how many of its tasks have some
    started_at: float | None = None
    finished_at: float | None = None
    passes: frozenset[str] = frozenset()  # the owners of drains that an admin has waved it through
    hold: Hold | None = None

    def count(self, state: State) -> int:
        return sum(step.count(state) for step in self.steps.values())


class Usage(Struct):
    """A user's slot-seconds, as they had decayed at a moment."""

    user: str
    amount: float
    at: float
