"""What a unit may and may not make the feeder read or write."""

import gzip
import io
import tarfile

import pytest

from controlplane.feed import archive
from controlplane.feed.unit import read_unit
from controlplane.model.errors import BadInput


def member(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    for key, value in ({"type": kind} | fields).items():
        setattr(info, key, value)
    return info


def packed(*members):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as tar:
        for info in members:
            tar.addfile(info, io.BytesIO(bytes(info.size)))
    return data.getvalue()


@pytest.mark.parametrize(
    ("members", "complaint"),
    [
        ([member("../escaped")], "outside the unit's folder"),
        ([member("a/../../escaped")], "outside the unit's folder"),
        ([member("up", tarfile.SYMTYPE, linkname=".."), member("up/escaped")], "not a plain file"),
        ([member("second", tarfile.LNKTYPE, linkname="../other")], "not a plain file"),
        ([member("pipe", tarfile.FIFOTYPE)], "not a plain file"),
        ([member("twice"), member("twice")], "File exists"),
        ([member("file"), member("file/below")], "cannot be unpacked"),
        ([member("x" * 300)], "name too long"),
        ([member("a/" * 40 + "b")], "32 folders deep"),
        ([member("zeros", size=2**24)], "larger than the limit of 8M"),
        ([member("a", pax_headers={"comment": "0" * 2**24})], "larger than the limit of 8M"),
        ([member("a", tarfile.DIRTYPE)] * 10_001, "more than 10,000"),
    ],
)
def test_an_archive_holds_only_so_many_plain_files_inside_its_folder(tmp_path, members, complaint):
    with pytest.raises(BadInput, match=complaint):
        archive.unpack(io.BytesIO(packed(*members)), tmp_path / "unit", 2**23)
    assert list(tmp_path.iterdir()) == [tmp_path / "unit"]


def test_an_absolute_name_in_an_archive_is_refused(tmp_path):
    with pytest.raises(BadInput, match="outside the unit's folder"):
        archive.unpack(io.BytesIO(packed(member(f"{tmp_path}/escaped"))), tmp_path / "unit", 2**20)
    assert list(tmp_path.iterdir()) == [tmp_path / "unit"]


@pytest.mark.parametrize(
    "data",
    [b"", b"<html>", gzip.compress(b"text"), packed(member("a"))[:-10]],
    ids=["empty", "html", "no tar", "cut short"],
)
def test_what_is_no_whole_archive_is_refused(tmp_path, data):
    with pytest.raises(BadInput, match="not a whole gzipped tar"):
        archive.unpack(io.BytesIO(data), tmp_path / "unit", 2**20)


def test_of_a_files_mode_only_the_right_to_run_it_is_kept(tmp_path):
    data = packed(member("run", mode=0o6755), member("data", mode=0))
    archive.unpack(io.BytesIO(data), unit := tmp_path / "unit", 2**20)
    assert [(unit / name).stat().st_mode & 0o7700 for name in ("run", "data")] == [0o700, 0o600]


def test_results_travel_without_what_their_links_point_to(tmp_path):
    (tmp_path / "secret").write_text("secret")
    (results := tmp_path / "results").mkdir()
    (results / "file").write_text("result")
    (results / "same").hardlink_to(results / "file")
    (results / "link").symlink_to(tmp_path / "secret")
    (results / "folder").symlink_to(tmp_path)
    archive.pack(results, data := io.BytesIO())
    archive.unpack(data, tmp_path / "back", 2**20)
    assert {path.name: path.read_text() for path in (tmp_path / "back").iterdir()} == {
        "file": "result",
        "same": "result",
    }


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("inputs: ../secret", "job.yml:2: '../secret' is outside"),
        ("Input: ../secrex", "is outside the unit's folder; put a copy there$"),
        ("inputs: ['*/../../s*']", "is outside"),
        ("inputs: [TMP/secret]", "is outside"),
        ("inputs: ['~/secret']", "is outside"),
        ("common-input: ['catalog:secret']", "is outside"),
        ("<<: {inputs: ../secret}", "is outside"),
        ("steps: {a: {inputs: ../secret}}", "is outside"),
        ("inputs: link", "links to outside"),
        ("outputs: ../secret", "outside the task's directory"),
        ("in_place: true", "may not set in_place"),
        ("steps: {a: {in-place: true}}", "may not set in_place"),
        ("after: 1", "may not set after"),
        ("priority: 100", "may not set priority"),
        ("array: 1-10001", "may have 10,000 tasks"),
    ],
)
def test_a_job_file_cannot_reach_beyond_its_unit(tmp_path, make_units, keys, complaint):
    (tmp_path / "secret").touch()
    make_units(tmp_path, {"unit": "command: cat\n" + keys.replace("TMP", str(tmp_path))})
    (tmp_path / "unit/link").symlink_to(tmp_path / "secret")
    with pytest.raises(BadInput, match=complaint):
        read_unit(tmp_path / "unit", "unit", tmp_path / "results", {})


def test_the_feeder_alone_says_where_results_go(tmp_path, make_units):
    text = f"to: {tmp_path}/elsewhere\nsteps:\n  a: {{command: ls, to: ..}}\n  b: {{command: ls, after: a}}"
    job = read_unit(make_units(tmp_path, {"unit": text}) / "unit", "unit", tmp_path / "$results", {})
    assert [step.to for step in job.steps] == [f"{tmp_path}/$$results/${{MUSTER_TASK}}"] * 2
