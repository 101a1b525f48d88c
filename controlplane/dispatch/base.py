"""What a dispatcher is, and what the head lends it. docs/dispatchers.md has the contract in words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Protocol

from controlplane.dispatch.checkpoints import CheckpointStore
from controlplane.dispatch.delivery import Deliveries
from controlplane.dispatch.spool import Spool
from controlplane.model.jobs import Job
from controlplane.model.records import Ending, User
from controlplane.model.settings import HeadSettings
from controlplane.roster.roster import Now, Roster, RosterEffect
from controlplane.scheduler.scheduler import Scheduler
from controlplane.scheduler.work import LiveTask


class Desk(Protocol):
    """The head, as a dispatcher sees it."""

    settings: HeadSettings
    roster: Roster
    scheduler: Scheduler
    spool: Spool
    checkpoints: CheckpointStore
    deliveries: Deliveries

    def now(self) -> Now: ...

    def apply(self, effects: Iterable[RosterEffect]) -> None:
        """Takes what an event of the roster returned."""

    def changed(self) -> None:
        """Call this after an event of the scheduler."""

    def after_commit(self, action: Callable[[], object]) -> None:
        """Runs it once all that has happened so far is stored."""

    async def stored(self) -> None:
        """Returns at that same point."""

    def ended(self, task: LiveTask, ending: Ending, silent_node: str | None = None) -> None:
        """The open attempt is over, and its logs and results are in the spool."""

    async def report_bad(self, name: str, reason: str) -> bool:
        """Has the node probed, and tells whether it answered."""


class Dispatcher(ABC):
    """Stages, executes and retrieves. It is told only of what is stored, and must not block.

    After a restart it finds its attempts in `scheduler.open`. Any of them may or may not have been started.
    """

    # Whether it chooses nodes by itself. Its attempts then start with none, until `scheduler.on_placed`.
    places = False

    def __init__(self, name: str, desk: Desk) -> None:
        self.name = name
        self.desk = desk

    @abstractmethod
    def check(self, job: Job, owner: User) -> None:
        """Raises BadInput for whatever it could not honour."""

    async def open(self) -> None:  # noqa: B027 - most have nothing to do
        """Before the head takes requests. What it raises keeps the head from starting."""

    @abstractmethod
    async def run(self) -> None:
        """For as long as the head runs."""

    @abstractmethod
    def start(self, task: LiveTask) -> None: ...

    @abstractmethod
    def steer(self, task: LiveTask) -> None:
        """The open attempt has been told to stop, or its step has a new time limit."""

    @abstractmethod
    def release(self, task: LiveTask, attempt: str, keep: bool) -> None:
        """The ended attempt's directory is no longer needed, unless its delivery failed (`keep`)."""

    @abstractmethod
    def node_changed(self, name: str) -> None:
        """Its state, its drains or its blacklisting."""

    def take_over(self, attempt: str) -> bool:
        """After a restore, before `open`: whether it can follow this open attempt and never start it twice.

        If not, it forgets the attempt, and leaves alone whatever runs of it.
        """
        return False

    def occupies(self, name: str) -> bool:
        """Whether its engine may have work on the node that the scheduler does not know of."""
        return False

    @abstractmethod
    async def probe(self, name: str) -> bool | None:
        """Whether the node answers. None if it is not this dispatcher's to say."""

    async def close(self) -> None:  # noqa: B027 - most have nothing to do
        """The head is stopping, and tasks are to run on."""
