import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.model.errors import BadInput
from controlplane.model.settings import HeadSettings, NannySettings, parse_settings, read_settings


def test_values_are_read_as_people_type_them():
    typed = {
        "lease": "1m",
        "spool_reserve": "1G",
        "admins": "ann, bob",
        "user_slots": "8",
        "in_place": "true",
    }
    expected = HeadSettings(lease=60, spool_reserve=2**30, admins=("ann", "bob"), user_slots=8, in_place=True)
    assert parse_settings(HeadSettings, typed) == expected


def test_lists_and_mappings_are_typed_with_commas():
    typed = {"head_host": "h", "gpus": "0, 1", "labels": "rack=a,use=night"}
    settings = parse_settings(NannySettings, typed)
    assert (settings.gpus, settings.labels) == (("0", "1"), {"rack": "a", "use": "night"})
    with pytest.raises(BadInput, match="labels: 'rack' is not NAME=VALUE"):
        parse_settings(NannySettings, typed | {"labels": "rack"})


@pytest.mark.parametrize("off", ["off", "OFF", False, None])
def test_what_is_off_by_default_can_be_turned_off(off):
    assert parse_settings(HeadSettings, {"yacs_port": off, "max_time": off}) == HeadSettings()


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ({"heartbeet": "1s"}, "did you mean heartbeat"),
        ({"lease": 30}, "setting lease: '30' is not a duration"),
        ({"half_life": "0"}, "half_life"),
        ({"jitter": "nan"}, "jitter"),
        ({"lease": "9s"}, "at least twice heartbeat"),
        ({"lease": "1h"}, "planned_lease must not be shorter"),
        ({"default_time": "2h", "max_time": "1h"}, "must not exceed max_time"),
        ({"time_zone": "Europe"}, "such as Europe/Berlin"),
    ],
)
def test_a_mistake_names_its_setting(typed, complaint):
    with pytest.raises(BadInput, match=complaint):
        parse_settings(HeadSettings, typed)


def test_a_file_may_have_a_bom_and_crlf(tmp_path):
    (file := tmp_path / "head.json").write_bytes(b'\xef\xbb\xbf{\r\n"policy": "pack"\r\n}\r\n')
    assert read_settings(HeadSettings, file).policy == "pack"


@pytest.mark.parametrize("content", [b"", b"[]", b'{"lease": "soon"}', b"\xff\xfe{\x00"])
def test_a_bad_file_is_named(tmp_path, content):
    (file := tmp_path / "head.json").write_bytes(content)
    with pytest.raises(BadInput, match=re.escape(str(file))):
        read_settings(HeadSettings, file)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["1h", "4G", "7"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)


@pytest.mark.parametrize(("kind", "needed"), [(HeadSettings, {}), (NannySettings, {"head_host": "head"})])
@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(data=st.data())
def test_any_value_is_taken_or_refused_by_the_name_of_its_setting(kind, needed, data):
    key = data.draw(st.sampled_from(kind.__struct_fields__))
    try:
        answer = parse_settings(kind, needed | {key: data.draw(values)})
    except BadInput as error:
        answer = str(error)
    assert isinstance(answer, kind) or key in answer
