"""Slurm's queue, read in bulk, and what its final states mean. Nothing here needs slurmdbd."""

import re
from typing import NamedTuple

from ClusterShell.NodeSet import NodeSet

from controlplane.dispatch.slurm.commands import output
from controlplane.model.records import Outcome, User

Verdict = tuple[Outcome, str]
# The final states that say more than the task's own ending can.
VERDICTS: dict[str, Verdict] = {
    "BOOT_FAIL": (Outcome.LOST, "its node did not boot"),
    "CANCELLED": (Outcome.CANCELLED, "was cancelled in Slurm"),
    "DEADLINE": (Outcome.TIMED_OUT, "reached its deadline in Slurm"),
    "NODE_FAIL": (Outcome.LOST, "Slurm says that its node failed"),
    "OUT_OF_MEMORY": (Outcome.OUT_OF_MEMORY, "ran out of memory"),
    "PREEMPTED": (Outcome.LOST, "was preempted in Slurm"),
    "TIMEOUT": (Outcome.TIMED_OUT, "reached its time limit in Slurm"),
}
FINAL = {"COMPLETED", "FAILED", *VERDICTS}
SQUEUE = ("squeue", "--noheader", "--all", "--states=all")
# No field holds a user's text, which could pass for another user's line.
_LINE = re.compile(r"(?m)^([0-9]+) ([0-9]+) ([0-9]+) (\w+) ([^ \n]*) (.*)$")


class Element(NamedTuple):
    """Of an array."""

    uid: int
    job: int
    position: int

    def __str__(self) -> str:
        return f"{self.job}_{self.position}"


class Entry(NamedTuple):
    state: str
    nodelist: str
    reason: str

    @property
    def nodes(self) -> list[str]:
        return list(NodeSet(self.nodelist))


async def read(elements: list[Element]) -> dict[Element, Entry]:
    """Slurm forgets a job some minutes after its end, and a waiting element as soon as it is cancelled."""
    users = ",".join({str(element.uid) for element in elements})
    listing = await output([*SQUEUE, "--array", f"--user={users}", "--format=%U %F %K %T %N %r"])
    return {
        Element(int(uid), int(job), int(position)): Entry(*rest)
        for uid, job, position, *rest in _LINE.findall(listing)
    }


async def find(user: User, comment: str) -> int | None:
    """The array that was submitted with this comment."""
    listing = await output([*SQUEUE, f"--user={user.uid}", "--format=%F %k"])
    found = re.search(rf"(?m)^([0-9]+) {re.escape(comment)}$", listing)
    return int(found[1]) if found else None


async def cancel(elements: list[Element]) -> None:
    await output(["scancel", "--quiet", *map(str, elements)])


async def extend(element: Element, minutes: int) -> None:
    await output(["scontrol", "update", f"JobId={element}", f"TimeLimit={minutes}"])
