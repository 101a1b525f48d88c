"""The row that needs the lab."""

from collections.abc import Iterator
from statistics import median_low

from benchmarks import site_run
from benchmarks.figures import Figure, at_most
from benchmarks.rig import Rig


def site(rig: Rig) -> Iterator[Figure]:
    few, many = site_run.measure((2, 3) if rig.tiny else (4, 40))
    usual = median_low(many.tasks)
    text = f"{usual} tasks; {many.tasks[0]} on the first, which bears those that run once for all"
    yield at_most(15, "`site.yml` with nothing to change, on an imaged node", usual, text)
    ratio = (many.seconds / many.nodes) / (few.seconds / few.nodes)
    text = f"{ratio:.2f} times as long for each: {many.seconds:.0f} s against {few.seconds:.0f} s in all"
    yield at_most(1, f"The same on {many.nodes} nodes against {few.nodes}", ratio, text)
