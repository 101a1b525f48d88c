"""Watching a task until nothing is left of it: its lease, its limits, its progress and its checkpoints."""

import math
import os
import signal

from msgspec.structs import replace

from controlplane.model.orders import Order, Progress
from controlplane.model.records import Ending, Outcome
from controlplane.model.units import format_duration
from controlplane.nanny.boards import Status, boottime
from controlplane.nanny.keeper.capture import Checkpoints
from controlplane.nanny.keeper.launch import Launcher
from controlplane.nanny.keeper.ranks import Ranks
from controlplane.nanny.keeper.senses import Boards, Signals
from controlplane.nanny.keeper.tree import Tree
from controlplane.system.files import trouble

TICK = 0.25
MEASURE_EVERY = 2.0
# Checkpoints hold a task still for at most one part in this many of its time.
CAPTURE_DUTY = 50


class Watch:
    def __init__(
        self,
        order: Order,
        tree: Tree,
        launcher: Launcher,
        ranks: Ranks,
        checkpoints: Checkpoints | None,
        boards: Boards,
        signals: Signals,
    ) -> None:
        self._order, self._tree, self._launcher, self._ranks = order, tree, launcher, ranks
        self._checkpoints, self._boards, self._signals = checkpoints, boards, signals
        self._main: int | None = None
        self._verdict: Ending | None = None
        self._kill_at = math.inf
        self._warning = ""
        self._captured = self._answered = 0

        # The task's own clock, which stands still while it is frozen.
        self._age = 0.0
        self._running_since: float | None = None
        self._cpu = self._measured_at = self._progress_at = self._capture_at = 0.0

    def run(self) -> Ending:
        while True:
            alive = self._tree.reap()
            if alive or self._main is None:
                self._boards.refresh()
            self._wind_clock()
            if not self._verdict and (verdict := self._judge()):
                self._stop(verdict, alive)
            if self._verdict and not alive:
                return self._ending(self._verdict)
            if boottime() >= self._kill_at:
                self._tree.kill()
            elif self._lease_left() <= 0:
                self._freeze()
            else:
                self._thaw()
                if not self._verdict:
                    self._tend()
            self._wait()

    def _lease_left(self) -> float:
        return self._boards.lease_end - boottime() if self._order.restartable else math.inf

    def _wait(self) -> None:
        edges = [
            self._lease_left(),
            self._kill_at - boottime(),
            (self._boards.steering.control.time or 0) - self._age,
        ]
        running = self._running_since is not None
        if running and self._lease_left() <= 0:
            return
        callers = (
            [self._ranks.listener.fileno()] if self._ranks.listener and running and not self._verdict else []
        )
        self._signals.wait(
            min([TICK, *(edge for edge in edges if edge > 0)]), self._launcher.streams, *callers
        )

    def _wind_clock(self) -> None:
        if self._running_since is not None:
            now = boottime()
            self._age += now - self._running_since
            self._running_since = now

    def _freeze(self) -> None:
        if self._running_since is not None:
            self._wind_clock()
            self._running_since = None
            self._tree.freeze()

    def _thaw(self) -> None:
        if self._running_since is None:
            self._tree.thaw()
            self._running_since = boottime()

    def _judge(self) -> Ending | None:
        order, control = self._order, self._boards.steering.control
        if self._signals.shutting_down:
            return Ending(
                Outcome.LOST, f"its keeper on {order.nodes[order.rank]} got SIGTERM, as at a shutdown"
            )
        if self._main and (status := self._tree.exits[self._main]) is not None:
            return _exit(status)
        if control.stop:
            return Ending(control.stop)
        if order.rank:
            return None
        if control.time and self._age >= control.time:
            return Ending(Outcome.TIMED_OUT, f"reached its time limit of {format_duration(control.time)}")
        if order.stall_after and self._idle() >= order.stall_after:
            return Ending(
                Outcome.STALLED, f"used no CPU for {format_duration(order.stall_after)} (stall_after)"
            )
        if self._checkpoints and self._age - self._checkpoints.changed_at >= (
            order.checkpoint_gap or math.inf
        ):
            gap = format_duration(order.checkpoint_gap or 0)
            return Ending(Outcome.STALLED, f"wrote no checkpoint for {gap} (checkpoint_gap)")
        return None

    def _stop(self, verdict: Ending, alive: bool) -> None:
        self._verdict = verdict
        # It may have been replaced already, so it gets no last word.
        replaced = self._boards.steering.control.stop is Outcome.LOST
        self._kill_at = boottime() + (0 if replaced else self._order.kill_grace)
        if alive and not replaced:
            self._tree.send(signal.SIGTERM)

    def _ending(self, verdict: Ending) -> Ending:
        for stream in self._launcher.streams:
            stream.drain()
        if (blocked := self._blocked()) and verdict.outcome is Outcome.SUCCEEDED:
            verdict = Ending(Outcome.STAGING_FAILED, blocked)
        status = self._tree.exits[self._main] if self._main else None
        return replace(
            verdict,
            exit_code=None if status is None else _exit(status).exit_code,
            cpu_time=round(self._tree.reaped_cpu, 3),
            peak_memory=self._tree.peak_memory or None,
        )

    def _blocked(self) -> str:
        errors = [stream.blocked for stream in self._launcher.streams if stream.blocked]
        return f"its output cannot be written on its node: {trouble(errors[0])}" if errors else ""

    def _tend(self) -> None:
        if self._main is None and self._order.rank == 0:
            self._main = self._launcher.start_command()
            return
        self._ranks.tend(self._boards.steering.control)
        if self._age - self._measured_at >= min(MEASURE_EVERY, self._stall_notice() / 4):
            cpu, self._measured_at = self._tree.measure(), self._age
            if abs(cpu - self._cpu) > 0.005:
                self._cpu, self._progress_at = cpu, self._age
        if self._checkpoints:
            self._tend_checkpoints(self._checkpoints)
        stalled = self._idle() >= self._stall_notice()
        progress = Progress(
            stalled,
            self._blocked() or self._warning,
            self._ranks.calls,
            self._ranks.calls_made,
            self._ranks.answers,
        )
        self._boards.post(Status(True, progress, self._captured))

    def _idle(self) -> float:
        return self._measured_at - self._progress_at

    def _stall_notice(self) -> float:
        return min(self._order.stall_notice, (self._order.stall_after or math.inf) / 2)

    def _tend_checkpoints(self, checkpoints: Checkpoints) -> None:
        steering = self._boards.steering
        if steering.answered > self._answered:
            self._answered = steering.answered
            checkpoints.answered(stored=not steering.refusal)
            self._warning = steering.refusal and f"its latest checkpoint was not stored: {steering.refusal}"
        due = checkpoints.due(self._tree, self._age)
        if not self._captured and not self._warning and self._age >= self._order.stall_notice:
            self._warning = (
                f"it has written no settled {self._order.checkpoint[0]} yet, so there is no new checkpoint"
            )
        if not due or self._answered < self._captured or self._age < self._capture_at:
            return
        began = boottime()
        self._freeze()
        try:
            # It may have begun the next one in the meantime.
            if checkpoints.due(self._tree, self._age):
                checkpoints.take()
                self._captured += 1
            self._capture_at = self._age + CAPTURE_DUTY * (boottime() - began)
        except OSError as error:
            self._warning = f"its latest checkpoint could not be taken: {trouble(error)}"
            self._capture_at = self._age + max(MEASURE_EVERY, CAPTURE_DUTY * (boottime() - began))
        # The loop thaws it, if the lease still allows.
        signal.raise_signal(signal.SIGUSR1)


def _exit(status: int) -> Ending:
    code = os.waitstatus_to_exitcode(status)
    if code < 0:
        return Ending(Outcome.KILLED, f"was killed by signal {-code} ({signal.strsignal(-code)})", 128 - code)
    return (
        Ending(Outcome.FAILED, f"exited with status {code}", code)
        if code
        else Ending(Outcome.SUCCEEDED, "", 0)
    )
