"""When a node takes work: `Mon-Fri 19:00-07:00, Sat-Sun`, by the cluster's wall clock."""

import math
import re
from bisect import bisect
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from controlplane.model.errors import BadInput

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
DAY = 24 * 60
WEEK = 7 * DAY
MAX_LENGTH = 1024

_TIME = r"([0-9]{1,2}):([0-9]{2})"
_TERM = re.compile(rf"(?:([a-z]+)(?: ?- ?([a-z]+))?)? ?(?:{_TIME} ?- ?{_TIME})?")
_EXAMPLE = "write it as in 'Mon-Fri 19:00-07:00, Sat-Sun'"

# Minutes from Monday 00:00. A range that crosses midnight belongs to the day on which it starts.
Hours = tuple[tuple[int, int], ...]
Window = tuple[float, float]


@lru_cache(maxsize=1024)
def parse_hours(text: str) -> Hours:
    """No text means always."""
    if len(text) > MAX_LENGTH:
        raise BadInput(f"hours may have {MAX_LENGTH} characters; these have {len(text)}")
    terms = [" ".join(term.split()) for term in text.lower().replace("\N{EN DASH}", "-").split(",")]
    ranges: list[tuple[int, int]] = []
    bare_term, bare_days = "", list[int]()
    for term in filter(None, terms):
        if not (match := _TERM.fullmatch(term)):
            raise BadInput(f"{term!r} is not days and times; {_EXAMPLE}")
        days = _days(match[1], match[2])
        # In `Sat, Sun 10:00-12:00`, Saturday may be a whole day or may share the times. But nobody
        # lists all seven to give them the same times, as in `Sat-Sun, Mon-Fri 19:00-07:00`.
        if bare_days and match[1] and match[3] and len({*bare_days, *days}) < len(DAYS):
            raise BadInput(
                f"in {text!r} it is unclear whether {bare_term!r} shares the times that follow; "
                "give it times of its own, or put whole days last"
            )
        bare_term, bare_days = term, [] if match[3] else bare_days + days
        start, end = (_minute(*match.group(3, 4)), _minute(*match.group(5, 6))) if match[3] else (0, DAY)
        if start in (end, DAY):
            raise BadInput(f"{term!r} is an empty range; for whole days leave out the times")
        length = end - start if end > start else end - start + DAY
        ranges += [(day * DAY + start, day * DAY + start + length) for day in days]
    return tuple(sorted(ranges)) or ((0, WEEK),)


def window(hours: Hours, zone: tzinfo, now: float) -> Window:
    """The open stretch that holds `now`, or else the next one. One that never closes ends at infinity."""
    windows = _windows(hours, zone, _monday(zone, now))
    return windows[bisect(windows, now, key=lambda found: found[1])]


def longest_window(hours: Hours, zone: tzinfo, now: float) -> float:
    return _longest(hours, zone, _monday(zone, now))


@lru_cache(maxsize=1024)
def _longest(hours: Hours, zone: tzinfo, monday: date) -> float:
    return max(end - start for start, end in _windows(hours, zone, monday))


def _monday(zone: tzinfo, now: float) -> date:
    today = datetime.fromtimestamp(now, zone).date()
    return today - timedelta(days=today.weekday())


@lru_cache(maxsize=1024)
def _windows(hours: Hours, zone: tzinfo, monday: date) -> tuple[Window, ...]:
    """From the week before to two weeks after, with ranges that touch joined."""
    joined: list[list[int]] = []
    for start, end in ((a + week * WEEK, b + week * WEEK) for week in range(-1, 3) for a, b in hours):
        if joined and start <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], end)
        else:
            joined.append([start, end])
    if any(end - start > WEEK for start, end in joined):
        return ((-math.inf, math.inf),)
    # Adding to a zoned datetime moves the wall clock, so 07:00 stays 07:00 across daylight saving.
    midnight = datetime.combine(monday, time(), zone)
    moments = [[(midnight + timedelta(minutes=edge)).timestamp() for edge in edges] for edges in joined]
    return tuple((start, end) for start, end in moments if start < end)


def _minute(hour: str, minute: str) -> int:
    if int(minute) > 59 or (total := int(hour) * 60 + int(minute)) > DAY:
        raise BadInput(f"{hour}:{minute} is not a time of day")
    return total


def _days(first: str | None, last: str | None) -> list[int]:
    start, end = (_day(first), _day(last or first)) if first else (0, 6)
    return [(start + offset) % 7 for offset in range((end - start) % 7 + 1)]


def _day(word: str) -> int:
    for number, day in enumerate(DAYS):
        if len(word) >= 3 and day.startswith(word):
            return number
    raise BadInput(f"{word!r} is not a day of the week; {_EXAMPLE}")
