"""The head moves to a new image while tasks run on."""

import json
import re

import pytest


def disk(on):
    return json.loads(on("n0").check_output("muster-disk status"))


def test_the_head_is_rebuilt_with_its_jobs_homes_and_items(site, on, jobs, as_printed, has_its_items):
    before = disk(on)
    on("bo@n0").check_output("echo mine >~/notes")
    on("n0").check_output("touch /etc/by-hand")
    jobs.submit("first", "second", "queued")
    jobs.await_start("first", "second")

    said = as_printed("rebuild-head", cwd=site)

    assert re.search(r"2 nodes reconnected\. The smoke job \S+ on n\d passed", said), said

    after = disk(on)
    assert after["booted"] == after["current"] != before["current"] == after["previous"]
    assert on("bo@n0").check_output("cat ~/notes") == "mine"
    assert not on("n0").file("/etc/by-hand").exists
    has_its_items()
    assert jobs.starts("queued") == 0
    jobs.complete_once("first", "second", "queued")


@pytest.mark.long
def test_a_head_that_has_its_image_is_left_alone(site, on, here):
    before = disk(on)
    assert "already" in here("muster", "rebuild-head", "--yes", cwd=site)
    assert disk(on)["boot"] == before["boot"]


@pytest.mark.long
def test_a_head_that_fails_its_trial_goes_back_and_does_not_try_again(site, on, here, jobs, has_its_items):
    before = disk(on)
    jobs.submit("third")
    jobs.await_start("third")
    # The first image lacks a package among the items, and the lab has no mirror.
    rebuild = ("muster", "rebuild-head", "--yes", "--image", before["previous"])

    said = " ".join(here(*rebuild, cwd=site, status=1).split())

    assert "cannot install tree" in said
    assert "It is back on what it ran before" in said
    assert disk(on)["booted"] == disk(on)["current"] == before["current"]
    has_its_items()
    jobs.complete_once("third")
    assert "was rejected" in " ".join(here(*rebuild, cwd=site, status=1).split())
