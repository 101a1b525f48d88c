"""The lock on runs, and the gate as install.yml asks it."""

import subprocess
import sys
import time

import pytest

from controlplane.model.errors import MusterError
from controlplane.model.imaging import Verdict
from controlplane.rollout import gate, runs
from controlplane.rollout.controller import has_died, run_id
from tests.local_cluster import alive, until
from tests.rollout.simulation import NEW, OLD, World


@pytest.fixture
def ledger():
    return World(4).ledger


@pytest.mark.parametrize("second", ["rollout", "rollback"])
def test_two_rollouts_cannot_run_at_once_even_on_different_nodes(ledger, second):
    runs.start(ledger, "first", "rollout", "ada@desk", ["n1"], dead=())
    with pytest.raises(runs.Locked, match="a rollout by ada@desk has been under way"):
        runs.start(ledger, "second", second, "bo@laptop", ["n2"], dead=())


def test_re_images_exclude_each_other_only_on_the_same_node(ledger):
    runs.start(ledger, "first", "reimage", "ada", ["n1", "n2"], dead=())
    runs.start(ledger, "second", "reimage", "bo", ["n3"], dead=())
    with pytest.raises(runs.Locked):
        runs.start(ledger, "third", "reimage", "bo", ["n2"], dead=())


def test_a_silent_run_gives_way_and_stops_if_it_wakes(ledger, monkeypatch):
    runs.start(ledger, "first", "rollout", "ada", ["n1"], dead=())
    monkeypatch.setattr(runs, "LEASE", 0)
    runs.start(ledger, "second", "rollout", "bo", ["n1"], dead=())
    with pytest.raises(MusterError, match="another run has taken over"):
        runs.resume(ledger, "first")


def test_a_lock_that_is_renewed_does_not_lapse_and_one_that_is_gone_stays_gone(ledger, monkeypatch):
    runs.start(ledger, "first", "rollout", "ada", ["n1"], dead=())
    later = time.time() + runs.LEASE
    monkeypatch.setattr(time, "time", lambda: later)
    assert runs.renew(ledger, "first")
    with pytest.raises(runs.Locked):
        runs.start(ledger, "second", "install", "bo", ["n1"], dead=())
    ledger.remove(runs.Run, "first")
    assert (runs.renew(ledger, "first"), ledger.every(runs.Run)) == (False, {})


KEEPER = """
import os, pathlib, sys
from controlplane.rollout.controller import keep_lock

def renew():
    with pathlib.Path("renewals").open("a") as renewals:
        print(os.getpid(), file=renewals)
    raise ConnectionError

keep_lock(sys.argv[1], renew, 0)
"""


def test_renewals_go_on_through_errors_hold_no_pipe_open_and_end_with_the_run(tmp_path):
    (renewals := tmp_path / "renewals").touch()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as playbook:
        subprocess.check_output([sys.executable, "-c", KEEPER, run_id(playbook.pid)], cwd=tmp_path)
        keeper, *_ = until(lambda: renewals.read_text().split()[1:])
    until(lambda: not alive(keeper))


def test_a_run_is_known_to_have_died_only_on_its_own_machine():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        run = run_id(process.pid)
        assert not has_died(run)
    assert has_died(run)
    assert not has_died(f"elsewhere{run}")


def test_the_gate_keeps_its_two_places_across_requests_until_there_is_a_verdict(ledger):
    assert gate.admit(ledger, {"n1": NEW}) == {}
    assert list(gate.admit(ledger, {"n2": NEW, "n3": NEW, "n1": NEW})) == ["n3"]
    gate.approve_inherited(ledger, NEW, "compute", "a quick job passed")
    assert "only 2 nodes may try it (n1, n2)" in gate.admit(ledger, {"n4": NEW})["n4"]
    gate.reject(ledger, NEW, "compute", "gmx is broken.\n  | its output")
    assert "was rejected (gmx is broken)" in gate.admit(ledger, {"n1": NEW})["n1"]
    gate.pardon(ledger, NEW)
    assert list(gate.admit(ledger, dict.fromkeys(["n4", "n3", "n2"], NEW))) == ["n2"]


def test_a_rehearsal_takes_no_place(ledger):
    with ledger.transaction(keep=False):
        gate.admit(ledger, {"n1": NEW, "n2": NEW})
    assert gate.admit(ledger, {"n3": NEW, "n4": NEW}) == {}


def heads_trial(ledger, image, name, approved):
    assert gate.admit(ledger, {"n0": image}) == {}
    gate.judge_by_head(
        ledger, "n0", Verdict(image=image, name=name, approved=approved, at=0, report="No NFS")
    )


@pytest.mark.parametrize(("image", "name"), [(OLD, "renamed"), (NEW, "compute")])
def test_a_head_that_fails_on_the_nodes_image_is_alone_in_being_refused_it(ledger, image, name):
    before = ledger.verdicts()
    heads_trial(ledger, image, name, approved=False)
    assert ledger.verdicts() == before
    refused = gate.admit(ledger, dict.fromkeys(["n0", "n1", "n2"], image))
    assert list(refused) == ["n0"]
    assert "was rejected for the head (No NFS)" in refused["n0"]
    gate.approve(ledger, Verdict(image=image, name=name, approved=True, at=0, report=""))
    assert gate.admit(ledger, {"n0": image})
    gate.pardon(ledger, image)
    assert gate.admit(ledger, {"n0": image}) == {}


@pytest.mark.parametrize("approved", [True, False])
def test_the_heads_trial_decides_only_for_an_image_of_its_own(approved):
    ledger = World(1).ledger
    heads_trial(ledger, NEW, "compute", approved)
    assert NEW not in ledger.verdicts()
    heads_trial(ledger, own := "d" * 64, "head", approved)
    assert ledger.verdicts()[own].approved is approved
