"""The nanny's hold on the keeper of one attempt, whether it started that keeper or adopted it."""

import math
import os
import signal
from contextlib import suppress

import msgspec

from controlplane.model.orders import Control
from controlplane.nanny.boards import Status, Steering, boottime
from controlplane.nanny.directory import Directory, Record
from controlplane.system.helpers import started

# Past the grace, for collecting results. A keeper that takes longer to stop is stuck.
STOP_ALLOWANCE = 120.0


class Handle:
    def __init__(self, directory: Directory, record: Record, steering: Steering) -> None:
        """`steering` is what the board says."""
        self.directory, self.record, self.steering = directory, record, steering
        self._busy = True
        self._stuck_at = math.inf

    def status(self) -> Status:
        """The user can write anything here, and what cannot be passed on to the head counts as nothing."""
        try:
            msgspec.msgpack.encode(status := self.directory.status.read() or Status())
        except (OSError, OverflowError):
            return Status()
        return status

    def steer(self, control: Control) -> None:
        self.steering.control = control
        if control.stop:
            self._stuck_at = min(self._stuck_at, boottime() + self.record.kill_grace + STOP_ALLOWANCE)
        self.post()

    def post(self) -> None:
        try:
            self.directory.steering.write(self.steering)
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
        since = started(self.record.keeper)
        return since is not None and since == self.record.keeper_started

    def _send(self, number: signal.Signals) -> None:
        if self._busy and self.lives():
            with suppress(ProcessLookupError):
                os.kill(self.record.keeper, number)
