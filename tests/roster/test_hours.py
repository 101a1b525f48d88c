import math
from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.model.errors import BadInput
from controlplane.roster.hours import DAYS, longest_window, parse_hours, window
from tests.scheduler.bench import Bench

seeded = settings(derandomize=True, database=None, deadline=None)
BERLIN = ZoneInfo("Europe/Berlin")


def at(text):
    return datetime.fromisoformat(f"2026-{text}").replace(tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    ("hours", "now", "opens", "closes"),
    [
        ("19:00-07:00", "01-06 03:00", "01-05 19:00", "01-06 07:00"),
        ("19:00-07:00", "01-06 07:00", "01-06 19:00", "01-07 07:00"),
        ("Sun 22:00-02:00", "01-05 01:00", "01-04 22:00", "01-05 02:00"),
        ("Mon-Fri 19:00-07:00, Sat-Sun", "01-10 12:00", "01-09 19:00", "01-12 00:00"),
        ("Fri-Mon", "01-06 12:00", "01-09 00:00", "01-13 00:00"),
        ("Sat, Sun", "01-06 12:00", "01-10 00:00", "01-12 00:00"),
        ("Sun, 20:00-24:00", "01-10 12:00", "01-10 20:00", "01-12 00:00"),
    ],
)
def test_ranges_cross_midnight_and_join_where_they_touch(hours, now, opens, closes):
    assert window(parse_hours(hours), BERLIN, at(now)) == (at(opens), at(closes))


@pytest.mark.parametrize(("eve", "morning", "length"), [("03-28", "03-29", 11), ("10-24", "10-25", 13)])
def test_a_night_keeps_to_the_wall_clock_when_daylight_saving_changes(eve, morning, length):
    opens, closes = window(parse_hours("19:00-07:00"), BERLIN, at(f"{eve} 23:00"))
    assert (closes, closes - opens) == (at(f"{morning} 07:00"), length * 3600)


def test_a_range_that_daylight_saving_skips_opens_the_next_day():
    assert window(parse_hours("02:30-03:00"), BERLIN, at("03-29 01:00"))[0] == at("03-30 02:30")


def test_an_hour_that_comes_twice_is_open_both_times():
    opens, closes = window(parse_hours("02:00-03:00"), BERLIN, at("10-25 01:00"))
    assert closes - opens == 2 * 3600


@pytest.mark.parametrize("hours", ["", "Mon-Sun", "00:00-24:00", "07:00-19:00, 19:00-07:00"])
def test_hours_with_no_gap_never_close(hours):
    assert longest_window(parse_hours(hours), BERLIN, at("01-05 12:00")) == math.inf


def test_hours_are_read_in_the_clusters_time_zone():
    for zone, expected in {"UTC": "outside its hours", "Asia/Tokyo": None}.items():
        bench = Bench(time_zone=zone)
        bench.announce("desk", hours="Mon 09:00-10:00")
        assert bench.roster.obstacle(bench.roster.nodes["desk"], bench.time) == expected


def test_spelling_makes_no_difference():
    typed = " MONDAY \N{EN DASH} fri  19:00 - 7:00 ,\r\n saturday,Sun,"
    assert parse_hours(typed) == parse_hours("Mon-Fri 19:00-07:00, Sat-Sun")


@pytest.mark.parametrize(
    ("hours", "complaint"),
    [
        ("Sat,Sun 10:00-12:00", "unclear whether 'sat' shares the times"),
        ("Mon-Wed,Fri 10:00-12:00", "unclear whether 'mon-wed' shares the times"),
        ("Mon,Thu-Fri 10:00-12:00", "unclear whether 'mon' shares the times"),
        ("Sat,,Sun 10:00-12:00", "unclear"),
        ("7pm-7am", "is not days and times"),
        ("Mo-Fr", "not a day of the week"),
        ("19:00-25:00", "not a time of day"),
        ("07:00-07:00", "empty range"),
        ("Mon," * 300, "may have 1024 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_or_a_doubt_is_named(hours, complaint):
    with pytest.raises(BadInput, match=complaint):
        parse_hours(hours)


minutes = st.integers(0, 24 * 60 - 1)
terms = st.tuples(st.integers(0, 6), minutes, minutes).filter(lambda term: term[1] != term[2])


@seeded
@given(st.lists(terms, min_size=1, max_size=5), st.integers(int(at("01-01 00:00")), int(at("12-31 00:00"))))
def test_a_node_is_open_when_the_wall_clock_says_so(ranges, now):
    text = ",".join(f"{DAYS[day]} {a // 60}:{a % 60:02}-{b // 60}:{b % 60:02}" for day, a, b in ranges)
    clock = datetime.fromtimestamp(now, BERLIN)
    minute = (clock.weekday() * 24 + clock.hour) * 60 + clock.minute
    expected = any((minute - day * 1440 - a) % (7 * 1440) < (b - a) % 1440 for day, a, b in ranges)
    opens, closes = window(parse_hours(text), BERLIN, now)
    assert now < closes
    changing = (clock.month, clock.day) in ((3, 29), (10, 25)) and clock.hour in (2, 3)
    assert changing or (opens <= now) == expected


@seeded
@given(
    st.lists(st.sampled_from(["Mon", "sun", "-", ",", " ", "7:00", "24:00", "00:00", "x", ":"])).map("".join)
)
def test_any_text_is_refused_or_gives_a_window(text):
    with suppress(BadInput):
        opens, closes = window(parse_hours(text), BERLIN, at("03-29 02:30"))
        assert opens < closes


def test_whole_days_may_come_first_where_the_others_complete_the_week():
    assert parse_hours("Sat-Sun, Mon-Fri 19:00-07:00") == parse_hours("Mon-Fri 19:00-07:00, Sat-Sun")
