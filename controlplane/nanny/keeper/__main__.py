"""One task after another, for one user."""

import errno
import os
import time
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from controlplane.model.orders import Order
from controlplane.model.records import Ending, Outcome
from controlplane.nanny.boards import ATTEMPTS, LEASE, Board, Brief, Folder, Status, Steering, boottime
from controlplane.nanny.keeper.capture import Checkpoints
from controlplane.nanny.keeper.launch import CannotRun, Launcher
from controlplane.nanny.keeper.ranks import Ranks
from controlplane.nanny.keeper.senses import Boards, Signals
from controlplane.nanny.keeper.tree import Tree, become_reaper
from controlplane.nanny.keeper.watch import Watch
from controlplane.nanny.keeper.workdir import InputChanged, ThroughLink, Workdir
from controlplane.system.files import trouble
from controlplane.system.helper import serve

MAX_NAMED = 10
THE_NODES_FAULT = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS)


class Keeper:
    def __init__(self) -> None:
        become_reaper()
        self._base = os.open(".", os.O_PATH)
        self._signals = Signals()
        self._lease = Board(LEASE, float, os.O_RDONLY)
        self._cpus = os.sched_getaffinity(0)

    def keep(self, brief: Brief) -> None:
        folder = Folder(f"{ATTEMPTS}/{brief.order.attempt}")
        with (
            closing(Board(folder.steering, Steering, os.O_RDONLY)) as steering,
            closing(Board(folder.status, Status, os.O_WRONLY)) as status,
        ):
            boards = Boards(self._lease, steering, status)
            boards.post(Status(began=True))
            self._signals.shutting_down = False
            os.umask(brief.order.umask)
            if brief.nice:
                os.nice(max(0, brief.nice - os.nice(0)))
            os.sched_setaffinity(0, brief.cpus or self._cpus)

            workdir = Workdir(brief.order, folder, brief.order.nodes[brief.order.rank])
            ending = self._run(brief, folder, workdir, boards)
            ended_at, keep = boottime(), False
            # With no CPU time it never ran.
            if ending.cpu_time is not None and ending.outcome not in (Outcome.LOST, Outcome.MOVED):
                ending, keep = _collect(brief.order, workdir, ending)
            boards.post(Status(began=True, ending=ending, ended_at=ended_at, keep=keep))

    def _run(self, brief: Brief, folder: Folder, workdir: Workdir, boards: Boards) -> Ending:
        order, tree = brief.order, Tree()
        try:
            workdir.stage()
            checkpoints = (
                Checkpoints(order, folder, Path(workdir.path))
                if order.checkpoint and not order.rank
                else None
            )
            if checkpoints:
                checkpoints.restore()
            with (
                closing(Launcher(brief, folder, workdir.path, tree, self._base)) as launcher,
                closing(Ranks(order, folder, launcher, tree)) as ranks,
            ):
                return Watch(order, tree, launcher, ranks, checkpoints, boards, self._signals).run()
        except CannotRun as error:
            return Ending(Outcome.FAILED, str(error), error.exit_code)
        except (InputChanged, ThroughLink) as error:
            return Ending(Outcome.STAGING_FAILED, str(error), hopeless=True)
        except OSError as error:
            return Ending(Outcome.STAGING_FAILED, f"on {order.nodes[order.rank]}, {trouble(error)}")
        finally:
            while tree.reap():
                tree.kill()
                time.sleep(0.01)


def _collect(order: Order, workdir: Workdir, ending: Ending) -> tuple[Ending, bool]:
    """The ending with what the directory adds to it, and whether to keep the directory."""
    try:
        workdir.check_links()
        harvest = workdir.harvest()
    except InputChanged as error:
        return replace(ending, outcome=Outcome.STAGING_FAILED, detail=str(error), hopeless=True), True
    except OSError as error:
        detail = f"its results could not be collected: {trouble(error)}"
        hopeless = error.errno not in THE_NODES_FAULT
        return replace(ending, outcome=Outcome.STAGING_FAILED, detail=detail, hopeless=hopeless), True

    ending = replace(ending, has_files=harvest.has_files)
    if harvest.missing and ending.outcome is Outcome.SUCCEEDED:
        ending = replace(
            ending, outcome=Outcome.FAILED, detail=f"did not make its output {_some(harvest.missing)}"
        )
    if harvest.undeclared:
        why = "only the first node's files come back" if order.rank else "they were not declared as outputs"
        ending = replace(ending, notes=(f"it also made {_some(harvest.undeclared)}; {why}",))
    return ending, bool(harvest.undeclared)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(name[:100] for name in names[:MAX_NAMED]) + more


serve(Brief, Keeper().keep)
