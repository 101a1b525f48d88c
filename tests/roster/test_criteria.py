from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.model.errors import BadInput
from controlplane.model.nodes import Liveness, Node
from controlplane.roster.criteria import BUILT_IN_KEYS, parse_criterion
from tests.scheduler.bench import profile

seeded = settings(derandomize=True, database=None, deadline=None)


def holds(text, **keys):
    keys = {"cpus": 16, "comment": "By the door", "labels": {"Project": "atlas", "rack": "12"}} | keys
    return parse_criterion(text).holds(Node("n1", profile(**keys), Liveness.UP, 0))


@pytest.mark.parametrize(
    "text",
    [
        "name=n?",
        "sysname=linux",
        "release=6.*",
        "version=*SMP",
        "machine!=aarch64",
        "cpus>=16",
        "cpus<=16",
        "cpus=16.0",
        "cpus=1*",
        "mhz>=2000",
        "memory>=8G",
        "memory=8589934592",
        "gpus==0",
        "comment=*door*",
        "PROJECT=Atlas",
        "rack>=9",
        "image!=*",
        "use!=batch",
    ],
)
def test_text_is_matched_by_globs_and_numbers_by_bounds(text):
    assert holds(text)


@pytest.mark.parametrize(
    "text", ["name=n", "cpus>=17", "memory<=4G", "gpus>=1", "image=*", "use=batch", "use<=1", "project>=0"]
)
def test_what_a_node_lacks_does_not_match(text):
    assert not holds(text)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("cpus", "is not a criterion"),
        ("cpus>4", "is not a criterion"),
        ("cpus=>4", "cpus is a number"),
        ("cpus>=many", "needs a number"),
        ("release>=6", "release is text"),
        ("memory>=4096", "give a number and a unit"),
        ("name=" + "x" * 2000, "is not a criterion"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(text, complaint):
    with pytest.raises(BadInput, match=complaint):
        parse_criterion(text)


@seeded
@given(st.integers(1, 500), st.integers(0, 500), st.sampled_from(["", " ", "\t"]))
def test_bounds_agree_with_arithmetic_however_they_are_spaced(cpus, bound, gap):
    answers = [
        holds(gap.join(["", "CPUs", sign, str(bound), ""]), cpus=cpus) for sign in (">=", "<=", "=", "!=")
    ]
    assert answers == [cpus >= bound, cpus <= bound, cpus == bound, cpus != bound]


@seeded
@given(
    st.sampled_from([*BUILT_IN_KEYS, "rack", ""]),
    st.sampled_from(["=", "!=", ">=", "<=", ">", ""]),
    st.text("0189.-*?[]!G \\\n") | st.text(),
)
def test_any_text_is_refused_or_prints_as_itself(key, operator, value):
    with suppress(BadInput):
        criterion = parse_criterion(key + operator + value)
        assert holds(str(criterion)) == holds(key + operator + value)


@seeded
@given(st.text("abn1*?[]!-"))
def test_unequal_is_the_opposite_of_equal(glob):
    assert holds(f"name={glob}") != holds(f"name!={glob}")
