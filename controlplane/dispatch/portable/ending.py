"""What task.sh left, in a nanny's words. Its user can write that file, so nothing in it is trusted."""

import math
import re
import signal
from collections import defaultdict

from controlplane.model.records import Ending, Outcome
from controlplane.model.units import format_duration, format_size
from controlplane.scheduler.work import LiveTask

MAX_NAMED = 10
_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]+)?")
_TIMES = re.compile(r"([0-9]{1,9})m([0-9]{1,2}(?:\.[0-9]+)?)s")


class Said:
    """KEY=VALUE records, each ended by a NUL."""

    def __init__(self, records: bytes) -> None:
        self.all: defaultdict[str, list[str]] = defaultdict(list)
        for record in records.decode(errors="backslashreplace").split("\0"):
            key, _, value = record.partition("=")
            self.all[key].append(value)

    def text(self, key: str) -> str:
        return "".join(self.all[key][-1:])[:500]

    def number(self, key: str) -> float:
        return float(self.text(key)) if _NUMBER.fullmatch(self.text(key)) else 0.0

    @property
    def ago(self) -> float:
        return max(0.0, self.number("now") - self.number("at"))

    @property
    def took(self) -> float:
        return self.number("took") / 100


def read_ending(said: Said, task: LiveTask, node: str) -> Ending:
    code = int(said.number("code")) if said.text("code") else None
    outcome, detail = _verdict(said, task, node, code or 0)
    if said.all["missing"] and outcome is Outcome.SUCCEEDED:
        missing = said.all["missing"]
        outcome, detail = Outcome.FAILED, f"did not make its output {_some(missing, len(missing))}"
    undeclared = _some(said.all["undeclared"], int(said.number("undeclared_count")))
    return Ending(
        outcome,
        detail,
        code,
        _cpu_time(said.text("cpu")),
        ago=said.ago,
        has_files=bool(said.text("files")),
        notes=(f"it also made {undeclared}; they were not declared as outputs",) if undeclared else (),
        hopeless=bool(said.text("changed") or said.text("crossed")),
    )


def _verdict(said: Said, task: LiveTask, node: str, code: int) -> tuple[Outcome, str]:
    match said.text("outcome"):
        case "succeeded":
            return Outcome.SUCCEEDED, ""
        case "failed":
            return _failure(said, node, code)
        case "timed_out":
            limit = format_duration(task.step.record.time or math.ceil(said.took))
            return Outcome.TIMED_OUT, f"reached its time limit of {limit}"
        case "out_of_memory":
            return Outcome.OUT_OF_MEMORY, f"ran out of memory; it had {format_size(task.step.spec.memory)}"
        case "staging_failed" if path := said.text("changed"):
            changed = f"the input {path} changed after the job was submitted; submit it again"
            return Outcome.STAGING_FAILED, changed
        case "staging_failed" if link := said.text("crossed"):
            crossed = (
                f"an earlier step's output belongs inside {link}, which is a link to an input's original"
            )
            return Outcome.STAGING_FAILED, f"{crossed}; give the two different names"
        case "staging_failed":
            return Outcome.STAGING_FAILED, f"on {node}, {said.text('trouble')}"
        case _ if task.attempt.stop:
            return task.attempt.stop, ""
        case "interrupted":
            return Outcome.LOST, f"{node} was shutting down"
        case _:
            return Outcome.LOST, f"{node} restarted, or the process that kept it there was killed"


def _failure(said: Said, node: str, code: int) -> tuple[Outcome, str]:
    if program := said.text("cannot_find"):
        return Outcome.FAILED, f"command not found on {node}: {program}"
    if folder := said.text("cannot_enter"):
        return Outcome.FAILED, f"cannot enter {folder} on {node}; is it shared?"
    if path := said.text("cannot_open"):
        return Outcome.FAILED, f"cannot open {path} on {node}"
    # A shell cannot tell a signal from an exit with such a status.
    if 0 < code - 128 < signal.NSIG:
        return Outcome.KILLED, f"was killed by signal {code - 128} ({signal.strsignal(code - 128)})"
    return Outcome.FAILED, f"exited with status {code}"


def _cpu_time(times: str) -> float | None:
    """From the shell's `times`, before and after: user and system, of itself and of its children."""
    seconds = [60 * int(minutes) + float(rest) for minutes, rest in _TIMES.findall(times)]
    return round(max(0, sum(seconds[6:]) - sum(seconds[2:4])), 3) if len(seconds) == 8 else None


def _some(names: list[str], count: int) -> str:
    more = f" and {count - MAX_NAMED} more" if count > MAX_NAMED else ""
    return ", ".join(name[:100] for name in names[:MAX_NAMED]) + more
