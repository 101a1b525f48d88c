"""What a node boots when its firmware asks, and what that uses up. No I/O."""

from typing import NamedTuple

from controlplane.model.imaging import Imaging

ATTEMPTS = 3


class Choice(NamedTuple):
    image: str | None  # none is the node's own disk, or a wait for a node without one
    phase: str = ""
    detail: str = ""


def choose(node: Imaging, now: float) -> Choice:
    """Changes the node, to record what this boot uses up."""
    usual = node.current if node.machine.boot == "diskless" else None
    if armed := node.armed:
        if now <= armed.until and armed.attempts < ATTEMPTS:
            armed.attempts, armed.enrolled = armed.attempts + 1, ""
            return Choice(armed.image, "network boot", f"attempt {armed.attempts} of {ATTEMPTS}")
        node.armed = None
        why = "the time for the install ran out" if now > armed.until else f"{ATTEMPTS} attempts failed"
        return Choice(usual, "gave up", f"{why}; `muster install {node.machine.name}` starts again")
    if (trial := node.trial) and not trial.abandoned and node.machine.boot == "diskless":
        if not trial.booted and now <= trial.deadline:
            trial.booted = True
            return Choice(trial.image, "trial boot", trial.image[:12])
        trial.abandoned = True
        return Choice(usual, "going back", f"the trial of {trial.image[:12]} was not committed")
    return Choice(usual)


def is_overdue(node: Imaging, now: float) -> bool:
    """Whether it is still on a trial image past the deadline. One that has gone back may be running jobs."""
    trial = node.trial
    return bool(trial and trial.booted and not trial.abandoned and now > trial.deadline)


def finish_install(node: Imaging) -> None:
    assert node.armed
    node.current, node.previous, node.trial, node.armed = node.armed.image, None, None, None
