"""A node's own steps in a change of image. Each needs only a shell there, and may be repeated."""

import math
import re
import shlex
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from controlplane.model.errors import MusterError, Unreachable
from controlplane.model.units import format_duration, format_size
from controlplane.provision.logins import login_fault
from controlplane.provision.reboot import SOON

TOOL = "/usr/sbin/muster-disk"
REBOOT = f"{SOON} reboot"
TASKS = "cat /sys/fs/cgroup/system.slice/muster-nanny.service/keeper-*/cgroup.procs 2>/dev/null || true"
POLL = 0.25
WORKING_MEMORY = 2**28  # beside a diskless node's image

# Runs a command as root, and returns its output. It raises Unreachable, or MusterError if the command fails.
Shell = Callable[[str], str]


class Status(Struct, frozen=True):
    """What muster-disk prints."""

    booted: str | None
    current: str | None
    previous: str | None
    trial: str | None
    on_trial: bool
    stored: list[str]
    boot: str


class Order(Struct, frozen=True, kw_only=True):
    image: str  # empty for the Debian that a head had before its first image
    size: int
    url: str
    diskless: bool
    trial_time: float
    silent: bool = False  # its nanny is not connected, so the head cannot tell what runs there
    due_within: float = 0.0  # it may be in a reboot that an earlier run began
    boot_within: float = 0.0  # if it must not keep other nodes' trials waiting


class Report(Struct, kw_only=True):
    """How far a node has come."""

    node: str
    step: str
    status: Status | None = None
    left: str | None = None  # the boot that it has been told to end
    trouble: str = ""
    unreachable: bool = False

    @property
    def obstacle(self) -> str | None:
        """The trouble, unless it is only that the node is off."""
        return login_fault(self.trouble) if self.unreachable else self.trouble or None


class Node:
    def __init__(self, shell: Shell, reconnect: Callable[[], None]) -> None:
        self._shell, self._reconnect = shell, reconnect

    def status(self, within: float = 0.0, after: str | None = None) -> Status:
        """Of any boot but the one that `after` names."""
        deadline = time.monotonic() + within
        while True:
            try:
                if (status := self._disk("status")).boot != after:
                    return status
                trouble: MusterError = MusterError("it has not rebooted")
            except MusterError as error:
                trouble = error
                self._reconnect()
            if time.monotonic() >= deadline:
                raise type(trouble)(f"after {format_duration(within)}, {trouble}" if within else str(trouble))
            time.sleep(POLL)

    def fetch(self, order: Order) -> Status:
        status = self.status(order.due_within)
        if order.diskless:
            memory = 1024 * int(re.sub("[^0-9]", "", self._shell("grep MemTotal /proc/meminfo")))
            if memory < order.size + WORKING_MEMORY:
                raise MusterError(
                    f"its {format_size(memory)} of memory cannot hold an image of {format_size(order.size)}"
                )
        elif order.image not in status.stored:
            return self._disk("fetch", order.image, order.size, order.url)
        return status

    def runs_tasks(self) -> bool:
        """For a node whose nanny cannot be asked."""
        return any(line.strip().isdigit() for line in self._shell(TASKS).splitlines())

    def leave(self, order: Order) -> str | None:
        """Starts the reboot into the image, unless the node runs it. Returns the boot that is ending."""
        status = self.status(order.due_within)
        if status.trial and not status.on_trial:
            status = self.arrive(order, status.boot)
        if (status.booted or "") == order.image:
            return None
        if order.silent and self.runs_tasks():
            raise MusterError("tasks run there, but its nanny is not connected; wait for them, or end them")
        if order.diskless:
            with suppress(Unreachable):  # the reboot may cut the answer off
                self._shell(REBOOT)
            return status.boot
        if status.booted != status.current:
            with suppress(Unreachable):
                self._disk("abandon")
            if (status.current or "") == order.image:
                return status.boot
            status = self.arrive(order, status.boot)
        with suppress(Unreachable):
            self._disk("try", order.image, math.ceil(order.trial_time))
        return status.boot

    def arrive(self, order: Order, left: str | None) -> Status:
        """A trial that hangs takes its whole time, and the way back may take as long again."""
        return self.status(order.boot_within or 2 * order.trial_time, after=left)

    def commit(self, order: Order, tried: Status) -> Status:
        """With no trial running, a disk forgets an earlier one that failed."""
        status = self._disk("status" if order.diskless else "commit" if tried.on_trial else "abandon")
        if status.boot != tried.boot:
            raise MusterError("it rebooted before the image was committed")
        return status

    def _disk(self, *arguments: object) -> Status:
        printed = self._shell(shlex.join([TOOL, *map(str, arguments)]))
        if not (states := re.findall(r"(?m)^\{.*\}", printed)):
            raise Unreachable("its answer was cut short")
        return msgspec.json.decode(states[-1], type=Status)


def take_step(node: Node, report: Report, step: str, order: Order | None) -> Report:
    """Trouble goes into the report, and ends the node's part in the steps that follow."""
    if step in ("status", "fetch", "reboot"):
        report = Report(node=report.node, step=step)
    elif report.trouble:
        return report
    report.step = step
    try:
        if order is None:
            report.status = node.status()
        elif step == "fetch":
            report.status = node.fetch(order)
        elif step == "reboot":
            report.left = node.leave(order)
        elif step == "confirm":
            report.status = node.arrive(order, report.left)
            if (booted := report.status.booted or "") != order.image:
                raise MusterError(f"it came up on {(booted or 'no image')[:12]}, not on {order.image[:12]}")
        else:
            assert report.status
            report.status = node.commit(order, report.status)
    except MusterError as error:
        report.trouble, report.unreachable = str(error), isinstance(error, Unreachable)
    return report
