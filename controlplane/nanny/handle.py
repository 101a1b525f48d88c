"""The nanny's hold on the keeper of one attempt, whether it started that keeper or adopted it."""

import math
import os
import signal
from contextlib import closing, suppress

import msgspec

from controlplane.model.orders import Control
from controlplane.nanny import facts
from controlplane.nanny.boards import Board, Folder, Status, Steering, boottime
from controlplane.nanny.scratch import Record

# Past the grace, for collecting results. A keeper that takes longer to stop is stuck.
STOP_ALLOWANCE = 120.0


class Handle:
    def __init__(self, folder: Folder, record: Record, control: Control | None = None) -> None:
        self.folder, self.record = folder, record
        with closing(Board(folder.steering, Steering, os.O_RDONLY)) as board:
            self.steering = board.read() or Steering(Control())
        self._busy = True
        self._stuck_at = math.inf
        if control and control != self.steering.control:
            self.steer(control)

    def status(self) -> Status:
        """The user can write anything here, and what cannot be passed on to the head counts as nothing."""
        with (
            suppress(OSError, OverflowError),
            closing(Board(self.folder.status, Status, os.O_RDONLY)) as board,
        ):
            msgspec.msgpack.encode(status := board.read() or Status())
            return status
        return Status()

    def steer(self, control: Control) -> None:
        self.steering.control = control
        if control.stop:
            self._stuck_at = min(self._stuck_at, boottime() + self.record.kill_grace + STOP_ALLOWANCE)
        self.post()

    def post(self) -> None:
        try:
            with closing(Board(self.folder.steering, Steering, os.O_WRONLY)) as board:
                board.write(self.steering)
        except OSError:
            if self.steering.control.stop:
                self.kill()
        # A keeper that has only just started has no handler yet, and looks at the board anyway.
        if self.status().began:
            self._send(signal.SIGUSR1)

    def keep_awake(self) -> None:
        """A task can stop its keeper, which would then enforce nothing."""
        self._send(signal.SIGKILL if boottime() > self._stuck_at else signal.SIGCONT)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def let_go(self) -> None:
        """The keeper is done with this attempt, and may have another's by now."""
        self._busy = False

    def lives(self) -> bool:
        started = facts.started(self.record.keeper)
        return started is not None and started == self.record.keeper_started

    def _send(self, number: signal.Signals) -> None:
        if self._busy and self.lives():
            with suppress(ProcessLookupError):
                os.kill(self.record.keeper, number)
