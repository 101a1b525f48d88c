"""A report in words and cells, for the terminal and the page alike."""

import time
from typing import NamedTuple

from controlplane.cli.output import clock
from controlplane.model.report import Report
from controlplane.model.units import counted, format_duration


class Table(NamedTuple):
    headers: list[str]
    rows: list[list[object]]


def headline(report: Report) -> str:
    states = ", ".join(f"{count} {state}" for state, count in report.jobs.items() if count)
    period = f"From {clock(report.since)} to {clock(report.until)} {time.localtime(report.until).tm_zone}"
    return f"{period}: {counted(sum(report.jobs.values()), 'job')}" + (f" ({states})." if states else ".")


def times_table(report: Report) -> Table:
    measures = {
        "job time": report.job_time,
        "task time": report.task_time,
        "job wait": report.job_wait,
        "task wait": report.task_wait,
    }
    rows: list[list[object]] = [
        [name, times.count, *map(duration, (times.mean, times.median, times.longest))]
        for name, times in measures.items()
    ]
    return Table(["", "count", "mean", "median", "longest"], rows)


def users_table(report: Report) -> Table:
    rows: list[list[object]] = [
        [user.name, user.jobs, user.attempts, slot_time(user.slot_time), percent(user.share)]
        for user in report.users
    ]
    return Table(["user", "jobs", "attempts", "slot time", "share"], rows)


def nodes_table(report: Report) -> Table:
    rows: list[list[object]] = [
        [node.name, node.slots or "-", node.attempts, slot_time(node.slot_time), percent(node.use)]
        for node in report.nodes
    ]
    return Table(["node", "slots", "attempts", "slot time", "use"], rows)


def duration(seconds: float | None) -> str:
    return "-" if seconds is None else format_duration(seconds)


def slot_time(seconds: float) -> str:
    """Use is reckoned in hours, and not in days."""
    return format_duration(seconds) if seconds < 86400 else f"{seconds / 3600:,.0f}h"


def percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.0%}"
