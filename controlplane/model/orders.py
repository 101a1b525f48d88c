"""One attempt, as a node is told to run it."""

from msgspec import Struct

from controlplane.model.jobs import Input
from controlplane.model.records import Outcome, User


class Wanted(Struct, frozen=True, array_like=True):
    pattern: str
    optional: bool


class Order(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """Step has the meaning of most fields. Here the templates are filled in."""

    attempt: str
    user: User
    nodes: tuple[str, ...]
    rank: int = 0  # which of the nodes this is; the command runs on the first
    submitted_at: float
    # For a restored head that does not know the job.
    job_name: str = ""
    folder: str = "/"
    alone: bool = False
    seal: str = ""

    command: tuple[str, ...]
    script: str = ""
    env: dict[str, str]
    umask: int

    in_place: str | None = None
    inputs: tuple[Input, ...] = ()
    listed: int = 0  # how many of the first inputs go in MUSTER_INPUT_LIST
    has_upstream: bool = False
    outputs: tuple[Wanted, ...] | None = None
    stdin: str | None = None
    stdout: str | None = None  # None: kept for the head
    stderr: str | None = None
    one_stream: bool = False
    append: bool = False  # to stdout and stderr, which an earlier attempt began

    slots: int = 1
    ranks: int = 1
    memory: int = 0
    restartable: bool
    kill_grace: float
    stall_notice: float
    stall_after: float | None = None
    checkpoint: tuple[str, ...] = ()
    checkpoint_gap: float | None = None
    checkpoint_settle: float = 0.0


class Call(Struct, frozen=True):
    """A command that a task's first node wants run on another, as mpirun does through ssh."""

    id: int
    node: str
    command: str


class Answer(Struct, frozen=True):
    id: int
    exit_code: int
    stdout: bytes
    stderr: bytes


class Control(Struct, frozen=True, omit_defaults=True):
    """All that may change while an attempt runs. It is sent whole, so a repeat or a loss does no harm."""

    stop: Outcome | None = None
    time: float | None = None
    calls: tuple[Call, ...] = ()  # those without an answer yet
    calls_made: int = 0
    answers: tuple[Answer, ...] = ()


class Progress(Struct, frozen=True, omit_defaults=True):
    """Control's counterpart, from the node."""

    stalled: bool = False
    warning: str = ""
    calls: tuple[Call, ...] = ()  # those without an answer yet
    calls_made: int = 0
    answers: tuple[Answer, ...] = ()
