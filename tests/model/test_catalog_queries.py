from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.model.catalog import Entry, parse_query
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Copy

seeded = settings(derandomize=True, database=None, deadline=None)
numbers = st.integers(-20, 20)


def selects(query, **metadata):
    entry = Entry("runs/7", (Copy("/data/run7.root"),), {"year": "2024", "Kind": "physics"} | metadata, "ann")
    return all(condition.holds(entry) for condition in parse_query(query))


@pytest.mark.parametrize(
    ("query", "selected"),
    [
        ("", True),
        (" year = 2023 || 2024 , owner==ann,", True),
        ("year=2024,owner=bob", False),
        ("year!=2023||2024", False),
        ("filename~run7,name!~test", True),
        ("Kind=physics,kind=physics", True),
        ("kind=Physics", False),
        ("kind>0", False),
        ("absent=x", False),
        ("absent!=x", True),
    ],
)
def test_all_conditions_must_hold_each_by_any_of_its_alternatives(query, selected):
    assert selects(query) == selected


@seeded
@given(numbers, numbers, st.integers(0, 20))
def test_orders_and_ranges_agree_with_arithmetic(run, low, width):
    answers = [selects(f"run{test}", run=str(run)) for test in (f"<{low}", f"<={low}", f">{low}", f">={low}")]
    assert answers == [run < low, run <= low, run > low, run >= low]
    assert selects(f"run[]{low}-{low + width}", run=str(run)) == (low <= run <= low + width)


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("year", "is not a catalog condition"),
        ("year>soon", "needs a number"),
        ("run[]4", "is not a range"),
        ("run[]4-1", "runs backwards"),
        ("a=b," * 2000, "may have 4096 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(query, complaint):
    with pytest.raises(BadInput, match=complaint):
        parse_query(query)


@seeded
@given(st.text("0124-.|=<>![]~ a") | st.text(st.characters(exclude_characters=",")))
def test_any_condition_is_refused_or_means_the_same_twice(text):
    with suppress(BadInput):
        assert selects(f"year{text}") == selects(f"year{text},YEAR{text}")
