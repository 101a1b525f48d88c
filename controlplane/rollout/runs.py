"""The runs that are under way. Each is a lock on its nodes, and a rollout's is a lock on rollouts too."""

import time
from collections.abc import Collection

from msgspec import Struct, field

from controlplane.boot.ledger import Ledger
from controlplane.model.errors import MusterError
from controlplane.model.units import format_duration
from controlplane.rollout.waves import UNDER_WAY, Pace, Waves

# A run that has been silent for this long gives way to a new one. Should it wake up, it stops.
LEASE = 900.0
RENEWAL = LEASE / 5  # how often a run that is alive says so, whatever it is waiting for
CATCH_UP = "catch-up"
EXCLUSIVE = {"rollout", "rollback"}


class Run(Struct, kw_only=True):
    id: str  # names a process on the controller, so that a later run there can tell that it has died
    command: str  # install, reimage, rollout, rollback or catch-up
    by: str
    began: float
    heard: float
    claims: frozenset[str]  # its nodes, until it has a plan
    waves: Waves = field(default_factory=lambda: Waves({}, Pace(1, 1, 0)))
    # These three take effect once the run is confirmed.
    pardons: tuple[str, ...] = ()  # images
    rejects: tuple[str, ...] = ()
    releases: tuple[str, ...] = ()  # nodes that an earlier run has left drained for no present reason
    tried: frozenset[str] = frozenset()  # the images whose verdict the run may change
    refusals: tuple[str, ...] = ()  # what was asked for and will not be done
    needs_playbook: frozenset[str] = frozenset()  # nodes that cannot catch up by themselves
    obstacles: dict[str, str] = {}  # why each node that is treated as off, but may be on, is out of reach


class Behind(Struct, frozen=True):
    """A node that was off when its image changed. Stored under its name."""

    image: str
    unaided: bool  # it needs nothing that only a playbook can deliver


class Locked(MusterError):
    def __init__(self, holder: Run) -> None:
        silent, article = time.time() - holder.heard, "an" if holder.command == "install" else "a"
        super().__init__(
            f"{article} {holder.command} by {holder.by} has been under way for "
            f"{format_duration(int(time.time() - holder.began))}; wait for it, or stop it. If it died on "
            f"another machine, its lock lapses in {format_duration(int(LEASE - silent))}"
        )
        self.holder = holder


def start(
    ledger: Ledger, run_id: str, command: str, by: str, nodes: Collection[str], dead: Collection[str]
) -> None:
    """Takes the lock, or raises Locked. `dead` are runs that are known to have died."""
    now = time.time()
    with ledger.transaction():
        for other in ledger.every(Run).values():
            shared = {*other.claims, *other.waves.at(*UNDER_WAY)}.intersection(nodes)
            if other.id in (run_id, *dead):
                ledger.remove(Run, other.id)
            elif shared or {command, other.command} <= EXCLUSIVE:
                if now - other.heard < LEASE:
                    raise Locked(other)
                ledger.remove(Run, other.id)
        ledger.put(
            Run(id=run_id, command=command, by=by, began=now, heard=now, claims=frozenset(nodes)), run_id
        )


def renew(ledger: Ledger, run_id: str) -> bool:
    """Returns whether the run still has its lock."""
    with ledger.transaction():
        if run := ledger.get(Run, run_id):
            run.heard = time.time()
            ledger.put(run, run_id)
    return run is not None


def resume(ledger: Ledger, run_id: str) -> Run:
    if not (run := ledger.get(Run, run_id)):
        raise MusterError("another run has taken over from this one, which therefore stops")
    return run
