"""Machines without a nanny keep no account of what they ran, so a restored head holds all that waits."""

import pytest

from controlplane.model.epochs import Holds
from tests.local_cluster import until


@pytest.mark.parametrize(
    "site",
    [pytest.param("ssh", marks=pytest.mark.slow), pytest.param("slurm", marks=pytest.mark.root)],
    indirect=True,
)
def test_a_restored_head_follows_what_runs_and_starts_nothing_again(site):
    note = f"echo >>{site.cwd}/$MUSTER_JOB.starts"
    steady, _ = site.running(f"{note}; {site.gate('steady')}; echo whole >out")
    over, _ = site.running(f"{note}; {site.gate('over')}")
    later = site.sh(note, "--after", over)
    site.muster("backup", "--to", site.cwd, "--on-this-machine")
    site.open_gate("over")
    site.wait(later)
    until(lambda: not site.directories(over))

    site.signal("head")
    site.muster("backup", "restore", site.cwd)
    site.revive()

    until(lambda: {job.id for job in site.client.ask(Holds, "GET", "/holds").jobs} == {over, later})
    site.open_gate("steady")
    site.wait(steady)
    assert site.results(steady)["out"] == "whole\n"
    assert [site.read(f"{job}.starts") for job in (steady, over, later)] == ["\n"] * 3
