"""How a keeper hears from outside, and answers: signals, and the boards."""

import os
import select
import signal
from collections.abc import Sequence

from controlplane.model.orders import Control
from controlplane.model.records import Outcome
from controlplane.nanny.boards import Board, Status, Steering, boottime
from controlplane.nanny.keeper.output import Stream


class Signals:
    """Any of them ends a wait."""

    def __init__(self) -> None:
        self.shutting_down = False
        self._woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGUSR1):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, self._shut_down)

    def wait(self, seconds: float, streams: Sequence[Stream], *others: int) -> None:
        """Empties the streams meanwhile."""
        end = boottime() + seconds
        for stream in streams:
            if stream.blocked:
                stream.pour()
        while (left := end - boottime()) > 0:
            pipes = {stream.pipe: stream for stream in streams if not stream.blocked}
            ready, _, _ = select.select([self._woken, *others, *pipes], [], [], left)
            if self._woken in ready:
                os.read(self._woken, 4096)
            if not pipes.keys() >= set(ready):
                return
            for pipe in ready:
                pipes[pipe].pour()

    def _shut_down(self, *_: object) -> None:
        self.shutting_down = True


class Boards:
    def __init__(self, lease: Board[float], steering: Board[Steering], status: Board[Status]) -> None:
        self._lease, self._steering, self._status = lease, steering, status
        self._posted = Status()
        self.lease_end = 0.0
        self.steering = Steering(Control())

    def refresh(self) -> None:
        # In this order: the nanny writes a stop before the lease that would thaw the task.
        self.lease_end = self._lease.read() or self.lease_end
        self.steering = self._steering.read() or self.steering
        if not os.fstat(self._steering.descriptor).st_nlink:
            self.steering = Steering(Control(stop=Outcome.LOST))

    def post(self, status: Status) -> None:
        if status != self._posted:
            self._status.write(status)
            self._posted = status
