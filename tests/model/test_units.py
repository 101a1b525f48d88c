from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.model.errors import BadInput
from controlplane.model.units import format_duration, format_size, parse_duration, parse_size

seeded = settings(derandomize=True, database=None, deadline=None)
counts = st.integers(0, 999)


@seeded
@given(counts, counts, counts, counts, st.sampled_from(["", " "]), st.sampled_from([str.lower, str.upper]))
def test_a_duration_is_the_sum_of_its_terms(days, hours, minutes, seconds, gap, case):
    text = case(gap.join(map(str, ["", days, "d", hours, "h", minutes, "m", seconds, "s", ""])))
    assert parse_duration(text) == ((days * 24 + hours) * 60 + minutes) * 60 + seconds


@seeded
@given(counts, st.sampled_from("KMGTkmgt"), st.sampled_from(["", "B", "iB", "b"]))
def test_sizes_go_by_powers_of_1024(number, unit, suffix):
    assert parse_size(f" {number}{unit}{suffix}\r\n") == number * 1024 ** ("kmgt".index(unit.lower()) + 1)


@seeded
@given(st.floats(0, 1e10))
def test_a_printed_duration_reads_back_nearly_the_same(seconds):
    assert parse_duration(format_duration(seconds)) == pytest.approx(seconds, rel=0.05, abs=0.01)


@seeded
@given(st.integers(1024, 2**53))
def test_a_printed_size_reads_back_nearly_the_same(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.25, "0.25s"), (59.96, "1m"), (90, "1m30s"), (3599.6, "1h"), (90061, "1d1h")]
)
def test_a_duration_is_printed_in_its_two_largest_units(seconds, text):
    assert format_duration(seconds) == text


@pytest.mark.parametrize("parse", [parse_duration, parse_size])
@pytest.mark.parametrize("text", ["", "10", "-1m", "1e3m", "nan", "1,5m", "m", "1:30", "9" * 99 + "m", "٣m"])
def test_a_bare_or_odd_number_is_refused(parse, text):
    with pytest.raises(BadInput, match="give a number and a unit"):
        parse(text)


@seeded
@given(st.sampled_from([parse_duration, parse_size]), st.text("0123456789. dhmskgtib-") | st.text())
def test_any_text_is_refused_or_gives_an_amount(parse, text):
    with suppress(BadInput):
        assert 0 <= parse(text) < 1e30
