"""One story, in order: a bad image, a good one, and the way back."""

import json
import re

import pytest

from controlplane.lab import power
from controlplane.lab.commands import wait_until
from controlplane.lab.layout import find_machine


def test_an_image_whose_gmx_is_broken_stops_at_the_canaries(site, old):
    before = site.boots()
    with site.stream() as used:
        output = site.muster("rollout", "bad-gmx", "--yes", status=1)
    assert "Illegal instruction" in output
    assert re.search(r"The image bad-gmx \w+ is rejected", output)
    assert sum(boot != before[name] for name, boot in site.boots().items()) == 2
    assert sum(site.disk(name)["stored"] == [old] for name in before) == 2
    assert (set(site.images().values()), site.drains()) == ({old}, {})
    assert {image for _, image in used} == {old}


@pytest.mark.long
def test_the_rejected_image_reaches_no_node_by_any_command(site):
    before = site.boots()
    for command in (["rollout", "bad-gmx"], ["reimage", "n4", "--image=bad-gmx"]):
        assert "--retry-rejected" in site.muster(*command, "--yes", status=1)
    assert site.boots() == before


@pytest.mark.long
def test_nothing_reboots_under_check_or_without_a_confirmation(site, as_printed):
    site.name_image("revised")
    before = site.boots()
    as_printed("build", cwd=site.folder)
    plan = as_printed("rollout-plan", cwd=site.folder)
    assert re.search(
        r"n\[1-4\]: compute \w+ -> revised \w+ \(not yet approved\).*Canaries: .*Wave 1: ", plan, re.S
    )
    assert "No node was changed" in site.muster("rollout", "revised", status=1)
    assert "No node was changed" in site.here("ansible-playbook", "site.yml", cwd=site.folder)
    assert "only 2 nodes may try it" in site.muster("reimage", "n[1-3]", status=1)
    assert (site.boots(), site.drains()) == (before, {})


def test_a_good_image_reaches_every_node_with_no_job_lost_though_the_rollout_is_killed(site, old, as_printed):
    site.name_image("revised")
    new = site.build("revised")
    site.head("muster drain n3 --reason 'new fans'")
    power.power_off(n4 := find_machine("n4"))
    wait_until(lambda: site.nodes()["n4"]["state"] != "up", "the head to miss n4")
    with site.stream() as used:
        with site.started("rollout", "revised", "--yes") as first:
            next(line for line in first.stdout if "fetching" in line)
            assert "has been under way" in site.muster("rollout", "revised", "--yes", status=1)
            next(line for line in first.stdout if re.search("n3 +rebooting", line))
        assert "reimage" in site.drains()["n3"]

        report = as_printed("rollout", cwd=site.folder)
        assert "Off, and drained until they catch up by themselves when they start: n4" in report
        assert site.drains() == {"n3": ["admin"], "n4": ["reimage"]}

        power.power_on(n4)
        wait_until(lambda: site.drains() == {"n3": ["admin"]}, "n4 to catch up", 180)
    assert set(site.images().values()) == {new}
    assert {(site.disk(name)["current"], site.disk(name)["previous"]) for name in site.nodes()} == {
        (new, old)
    }
    assert {("n1", old), ("n1", new)} <= used
    assert not used & {("n3", old), ("n3", new), ("n4", old)}
    assert site.on("n4").file("/etc/edition").content_string == "revised\n"
    jobs = json.loads(site.head("muster queue --all --json"))
    assert ("smoke-gromacs-mpi", "succeeded") in {(job["name"], job["state"]) for job in jobs}
    site.head("muster resume n3")


def test_a_rollback_needs_no_download(site, old, as_printed):
    site.head("systemctl stop muster-boot")
    try:
        with site.stream():
            as_printed("rollback", cwd=site.folder)
    finally:
        site.head("systemctl start muster-boot")
    assert (set(site.images().values()), site.drains()) == ({old}, {})


@pytest.mark.long
def test_the_next_site_yml_does_not_undo_the_rollback(site):
    before = site.boots()
    output = site.here("ansible-playbook", "site.yml", "-e", "muster_yes=true", cwd=site.folder)
    assert "was rejected (It was rolled back" in output
    assert site.boots() == before


@pytest.mark.long
def test_a_re_image_waits_for_one_task_and_moves_another_by_its_checkpoint(site, as_printed):
    bo, new = site.on("bo@n0"), site.build("revised")
    count = "n=$(cat n || echo 0); while [ $n -lt 25 ]; do n=$((n+1)); echo $n >m; mv m n; sleep 1; done"
    site.head("muster drain n[2-4] --reason 'so that both start on n1'")
    moving = bo.check_output("muster submit --checkpoint n -- sh -c %s", count)
    staying = bo.check_output("muster submit --retries 0 -- sleep 25")
    site.head("muster resume n[2-4]")
    output = site.muster("reimage", "n1", "--retry-rejected")
    assert re.search("n1 +draining.*n1 +rebooting.*n1 +booted.*n1 +in service", output, re.S)
    bo.check_output(f"muster wait {moving} && muster wait {staying}")
    assert (site.outcomes(moving), site.outcomes(staying)) == (["moved", "succeeded"], ["succeeded"])

    as_printed("reimage", cwd=site.folder)
    assert [name for name, image in site.images().items() if image == new] == ["n1", "n2"]
    assert new in as_printed("booted", cwd=site.folder)
