"""A job as its user asked for it. Every reader produces this, and the head stores it unchanged.

A *template* is a `string.Template` over a task's variables: MUSTER_JOB, MUSTER_TASK, MUSTER_INDEX,
MUSTER_ATTEMPT, MUSTER_NODE, MUSTER_NODES, MUSTER_SLOTS and its part's own. `literal` makes one of plain text.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_STEPS = 1000
MAX_TASKS = 10_000_000
MAX_PARTS = 100_000
MAX_SPANS = 10_000
MAX_TASK_INPUTS = 10_000
MAX_SCRIPT = 4 * 2**20
MAX_JOB_BYTES = 64 * 2**20

STEP_NAME = r"\A[A-Za-z0-9_][A-Za-z0-9_-]{0,63}\Z"
DISCARD = "/dev/null"

# No file name, argument or variable can hold a NUL.
Text = Annotated[str, Meta(pattern=r"\A[^\x00]*\Z")]
AbsolutePath = Annotated[str, Meta(pattern=r"\A/[^\x00]*\Z")]
Variables = dict[Annotated[str, Meta(pattern=r"\A[^=\x00]+\Z")], Text]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Natural = Annotated[int, Meta(ge=0, le=2**53)]
Seconds = Annotated[float, Meta(gt=0, le=1e10)]


def literal(text: str) -> str:
    return text.replace("$", "$$")


class Value(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Copy(Value, frozen=True):
    """Where a catalogued file lies: on one node's disk, or with no node, where the head sees it."""

    path: AbsolutePath
    node: str | None = None


class Input(Value, frozen=True):
    """A file or folder that a task needs. At submission the client fills in `bundle` or `fingerprint`."""

    name: Text  # relative to the task's directory
    path: AbsolutePath | None  # where the submitter sees it; None if only nodes hold it
    copies: tuple[Copy, ...] = ()  # on nodes' own disks
    bundle: Annotated[str, Meta(pattern=r"\A([0-9a-f]{64})?\Z")] = ""  # its snapshot on the head
    fingerprint: str = ""  # on shared storage it is linked, and must still match this


class Output(Value, frozen=True):
    """Matches go under the step's `to` and keep their relative paths, unless they have a `to` of their own.

    That is read as `cp -r MATCH TO` would: a folder if it ends with a slash or is one, else a new name.
    """

    pattern: Text  # template of a glob, relative to the task's directory
    to: AbsolutePath | None = None  # template
    optional: bool = False


class Part(Value, frozen=True):
    """What one task of a split step has for itself."""

    inputs: tuple[Input, ...] = ()
    variables: Variables = {}


class Span(Value, frozen=True, array_like=True):
    first: Natural
    last: Natural
    stride: Count

    @property
    def indices(self) -> range:
        return range(self.first, self.last + 1, self.stride)


class Step(Value, frozen=True):
    name: Annotated[str, Meta(pattern=STEP_NAME)] = "main"
    command: tuple[Text, ...] = ()  # with a script, its arguments
    script: Annotated[str, Meta(max_length=MAX_SCRIPT)] = ""  # starts with #!
    after: tuple[str, ...] = ()  # earlier steps, whose outputs this one gets

    array: Annotated[tuple[Span, ...], Meta(max_length=MAX_SPANS)] = ()
    parts: Annotated[tuple[Part, ...], Meta(max_length=MAX_PARTS)] = ()  # instead of an array
    throttle: Count | None = None  # tasks at once

    nodes: Count = 1
    slots: Count = 1  # this and the next three are for each node
    ranks: Count | None = None  # MPI processes, which share the slots as threads
    memory: Natural = 0
    gpus: Natural = 0
    time: Seconds | None = None
    require: Annotated[tuple[str, ...], Meta(max_length=64)] = ()

    in_place: AbsolutePath | None = None  # the shared folder to run in, instead of a scratch directory
    inputs: tuple[Input, ...] = ()
    outputs: tuple[Output, ...] | None = None  # None: all that the task created or changed
    to: AbsolutePath | None = None  # template; None: muster-JOB/TASK/ under the job's folder
    # Templates. In place they are opened as the task starts; otherwise the logs are delivered there.
    stdin: Text | None = None  # relative to the task's directory, or absolute on the node
    stdout: AbsolutePath | None = None
    stderr: AbsolutePath | None = None  # the same as stdout: one stream

    env: Variables = {}
    variables: Variables = {}  # environment too, but templates

    retries: Natural | None = None  # None: the site's number, and only where the program is not at fault
    stall_after: Seconds | None = None
    checkpoint: tuple[Text, ...] = ()  # globs; the first is watched
    checkpoint_gap: Seconds | None = None
    checkpoint_settle: Seconds = 0.5

    @property
    def size(self) -> int:
        return len(self.parts) or sum(len(span.indices) for span in self.array) or 1

    def index(self, position: int) -> int:
        """A task's position counts from 0; its index is what the user sees."""
        for span in self.array:
            if position < len(indices := span.indices):
                return indices[position]
            position -= len(indices)
        return position

    def task_name(self, position: int) -> str:
        return f"{self.name}.{self.index(position)}"

    def has_task(self, name: str) -> bool:
        step, _, index = name.partition(".")
        ranges = [span.indices for span in self.array] or [range(self.size)]
        return step == self.name and index.isdecimal() and any(int(index[:20]) in span for span in ranges)

    def part(self, position: int) -> Part:
        return self.parts[position] if self.parts else Part()

    def task_inputs(self, position: int) -> tuple[Input, ...]:
        return self.part(position).inputs + self.inputs

    def all_inputs(self) -> set[Input]:
        return {*self.inputs, *(item for part in self.parts for item in part.inputs)}


class Dependency(Value, frozen=True):
    job: Natural
    on: Literal["success", "failure", "end"] = "success"


class Job(Value, frozen=True):
    name: Annotated[Text, Meta(max_length=256)]
    folder: AbsolutePath  # of submission
    steps: Annotated[tuple[Step, ...], Meta(min_length=1, max_length=MAX_STEPS)]  # each after those it needs
    after: Annotated[tuple[Dependency, ...], Meta(max_length=10_000)] = ()
    priority: Annotated[int, Meta(ge=-(10**9), le=10**9)] = 0
    dispatcher: str | None = None  # None: the site's
    env: Variables = {}  # inherited from the submitter
    umask: Annotated[int, Meta(ge=0, le=0o777)] = 0o022
    deliver_logs: bool = True  # `muster run` has shown them already
    # Sent again with the same key, a job is not made twice: the answer is the first one's id.
    key: Annotated[Text, Meta(min_length=1, max_length=256)] | None = None
    # The client fills in the destinations' nearest folders that exist. Delivery never makes these anew.
    anchors: tuple[AbsolutePath, ...] = ()

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)
