"""A report as one page that needs no other file, no script and no network."""

import math
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from controlplane.cli import report_tables as tables
from controlplane.model.report import Report

TICKS = 6
# Up to this many nodes, each one's plot is as wide as the page and has the time axis.
FEW_NODES = 8


def page(report: Report) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"duration": tables.duration, "percent": tables.percent}
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text("utf-8"))
    return template.render(
        report=report,
        headline=tables.headline(report),
        times=tables.times_table(report),
        users=tables.users_table(report),
        nodes=tables.nodes_table(report),
        all_busy=[sum(levels) for levels in zip(*(node.busy for node in report.nodes), strict=True)],
        all_slots=sum(node.slots or 0 for node in report.nodes),
        few=len(report.nodes) <= FEW_NODES,
        ticks=_ticks(report.since, report.until),
        ceiling=_ceiling,
        outline=_outline,
    )


def _ceiling(levels: Sequence[float], slots: int | None) -> int:
    """A node may have had more slots than it has now."""
    return max(1, slots or 0, math.ceil(round(max(levels, default=0), 1)))


def _outline(levels: Sequence[float], ceiling: int) -> str:
    """An SVG path, one unit wide for each level and 100 high. Any work at all is high enough to be seen."""
    heights = (max(2, round(100 * level / ceiling)) if level else 0 for level in levels)
    return (
        "M0 100" + "".join(f"V{100 - height}h{len(list(run))}" for height, run in groupby(heights)) + "V100z"
    )


def _ticks(since: float, until: float) -> list[str]:
    span = until - since
    form = "%H:%M:%S" if span < 3600 else "%H:%M" if span < 12 * 3600 else "%d %b %H:%M"
    return [time.strftime(form, time.localtime(since + span * tick / TICKS)) for tick in range(TICKS + 1)]
