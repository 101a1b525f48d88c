"""Array indices, written as Slurm writes them: `1-100`, `1,3,5-9:2`, `0-999%20`."""

import re
from itertools import pairwise

from controlplane.model.errors import BadInput
from controlplane.model.jobs import MAX_SPANS, MAX_TASKS, Span

_SPAN = re.compile(r"([0-9]{1,15})(?: ?- ?([0-9]{1,15})(?::([0-9]{1,9}))?)?")


def parse_array(text: str) -> tuple[tuple[Span, ...], int | None]:
    """The spans in order, and how many tasks may run at once."""
    ranges, percent, throttle = (part.strip() for part in text.partition("%"))
    if percent and not re.fullmatch("[0-9]{1,9}", throttle):
        raise BadInput(
            f"after % an array needs the number of tasks at once, not {throttle[:80]!r}; write 1-100%10"
        )
    if ranges.count(",") >= MAX_SPANS:
        raise BadInput(f"an array may list {MAX_SPANS} ranges; join them, as in 1-100 or 1-99:2")
    spans = sorted((_span(term.strip()) for term in ranges.split(",")), key=lambda span: span.first)
    if (size := sum(len(span.indices) for span in spans)) > MAX_TASKS:
        raise BadInput(f"a job may have {MAX_TASKS} tasks, not {size}; submit it in pieces")
    if any(one.last >= other.first for one, other in pairwise(spans)):
        _check_distinct(spans)
    return tuple(spans), int(throttle or 0) or None


def _span(term: str) -> Span:
    if not (match := _SPAN.fullmatch(term)):
        raise BadInput(f"{term[:80]!r} is not a range of indices; write it as in 1-100 or 1,3,5-9:2")
    first, last, stride = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not stride:
        raise BadInput(f"{term!r} has no indices; count upwards, in steps of 1 or more")
    return Span(first, last - (last - first) % stride, stride)


def _check_distinct(spans: list[Span]) -> None:
    seen: set[int] = set()
    for span in spans:
        if (twice := next((index for index in span.indices if index in seen), None)) is not None:
            raise BadInput(f"the array has the index {twice} twice; list each once")
        seen.update(span.indices)
