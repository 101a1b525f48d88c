"""What the head answers to users, and what `--json` prints."""

from msgspec import UNSET, Struct, UnsetType

from controlplane.model.nodes import Drain, Facts, Liveness
from controlplane.model.records import Outcome, State


class Accepted(Struct):
    id: int
    notices: list[str]


class AttemptView(Struct):
    node: str | None
    nodes: tuple[str, ...]
    started_at: float
    finished_at: float | None
    outcome: Outcome | None
    exit_code: int | None
    cpu_time: float | None
    peak_memory: int | None
    stalled: bool
    resumed_from: int | None
    checkpointed_at: float | None
    detail: str


class TaskView(Struct):
    name: str
    state: State
    attempts: list[AttemptView] = []
    reason: str = ""
    notes: tuple[str, ...] = ()
    results: str | None = None  # the folder for its files, once it has ended


class StepView(Struct):
    name: str
    command: tuple[str, ...]  # of a script, its arguments
    results: str | None
    is_script: bool = False
    # Set if its output goes straight to files and not to the head: those of them that are known.
    own_logs: tuple[str, ...] | None = None


class JobView(Struct, kw_only=True):
    """Whatever may name a command or a file is empty, except for the owner and the admins."""

    id: int
    name: str
    owner: str
    state: State
    dispatcher: str
    priority: int
    needs: str
    time: float | None
    submitted_at: float
    started_at: float | None
    finished_at: float | None
    counts: dict[State, int]
    stalled: int
    reason: str
    tasks_with_notes: int
    held: bool = False  # after a restore, for an admin to decide
    steps: list[StepView] | UnsetType = UNSET
    tasks: list[TaskView] | UnsetType = UNSET


class LogChunk(Struct):
    task: str
    attempt: str
    stream: str
    offset: int
    data: bytes


class NodeView(Struct, kw_only=True):
    name: str
    host: str
    port: int
    state: Liveness
    slots: int
    busy: int
    idle: bool  # nothing runs there, through Muster or through its engine
    image: str | None
    available: bool
    obstacle: str | None  # why it is not
    trouble: str
    engine: str | None
    has_nanny: bool = True
    drains: list[Drain]
    blacklisted: bool
    labels: dict[str, str]
    comment: str
    hours: str
    in_hours: bool = True
    seen_at: float
    facts: Facts | UnsetType = UNSET


class NodeAction(Struct, omit_defaults=True):
    nodes: list[str]
    text: str = ""  # the reason or the comment
    owner: str | None = None  # of a drain
    move: bool = False
