"""Whole runs, on a cluster in memory."""

import itertools
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from controlplane.model.errors import BadInput, MusterError
from controlplane.model.imaging import Verdict
from controlplane.model.nodes import Drain
from controlplane.rollout import director, runs
from tests.rollout.simulation import NEW, NEWER, OLD, Killed, World


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(director, "POLL", 0)


def everywhere(count, **features):
    return World(count, **{f"n{number}": dict(features) for number in range(1, count + 1)})


def test_two_canaries_go_first_and_the_waves_then_double_up_to_the_limit():
    world = World(26)
    assert world.run(limit="8")[1]
    assert [len(wave) for wave in world.waves] == [2, 2, 4, 8, 8, 2]
    assert (len(world.on(NEW)), world.drained(), world.most_out) == (26, [], 8)
    assert "Canaries: n[1-2]" in world.plan
    assert "Wave 2: n[5-8]" in world.plan


def test_500_nodes_take_ten_waves_by_default():
    world = World(500)
    assert world.run()[1]
    assert [len(wave) for wave in world.waves] == [2, 2, 4, 8, 16, 32, 64, 125, 125, 122]


def test_a_second_rollout_has_nothing_to_do():
    world = World(3)
    world.run()
    world.waves.clear()
    assert world.run() == ("", True)
    assert (world.waves, world.plan) == ([], "Nothing to do on n[1-3].")


def test_canaries_are_idle_available_and_of_every_kind():
    held = {"drains": {"admin": Drain("admin", "new fans", 0)}}
    world = World(
        8, n1={"busy": 3}, n2=held, n3={"blacklisted": True}, n7={"cpus": 64}, n8={"diskless": True}
    )
    assert world.run()[1]
    assert world.waves[:2] == [["n4", "n7"], ["n8"]]
    assert len(world.on(NEW)) == 8
    assert (list(world["n2"].drains), world["n3"].blacklisted) == (["admin"], True)


def test_declared_canaries_go_first_two_at_a_time():
    world = World(6)
    world.run(declared=["n4", "n5", "n6"])
    assert world.waves[:2] == [["n4", "n5"], ["n6"]]


@pytest.mark.parametrize("fault", ["fails_on", "panics_on"])
@pytest.mark.parametrize("diskless", [False, True])
def test_a_bad_image_stops_at_the_canaries_which_go_back_once(fault, diskless):
    world = everywhere(6, diskless=diskless, **{fault: {NEW}})
    report, well = world.run()
    assert not well
    assert "Untouched: n[3-6]" in report
    assert [box.boots for box in world.boxes.values()] == [[NEW, OLD]] * 2 + [[]] * 4
    assert (world.drained(), world["n3"].downloads) == ([], 0)
    assert not world.ledger.get(Verdict, NEW).approved


def test_a_rejected_image_goes_nowhere_again_without_the_flag():
    world = World(4, n1={"fails_on": {NEW}})
    world.run()
    world["n1"].fails_on = set()
    for command in ("rollout", "reimage"):
        with pytest.raises(MusterError, match=r"was rejected \(gmx: not found\).*--retry-rejected"):
            world.run(command, nodes=["n3"], image=NEW)
    assert world.run()[1], "site.yml goes on"
    assert "was rejected" in world.plan
    assert world.ever_on(NEW) == ["n1", "n2"]
    assert world.run(retry_rejected=True)[1]
    assert len(world.on(NEW)) == 4


def test_canaries_that_had_passed_go_back_when_a_third_kind_fails():
    world = World(6, n5={"cpus": 8}, n6={"cpus": 64, "fails_on": {NEW}})
    assert not world.run()[1]
    assert (world.ever_on(NEW), world.on(NEW), world.drained()) == (["n1", "n5", "n6"], [], [])


def test_repeated_commands_bring_an_unapproved_image_to_two_nodes_only():
    world = World(5)
    with pytest.raises(BadInput, match="only 2 nodes may try it"):
        world.run("reimage", nodes=["n1", "n2", "n3"])
    for name in ("n4", "n5"):
        with pytest.raises(Killed):
            world.run("reimage", nodes=[name], steps=5)
    with pytest.raises(BadInput, match="n4 and n5 had it first"):
        world.run("reimage", nodes=["n1"])
    assert world.ever_on(NEW) == ["n4", "n5"]
    assert world.run()[1]
    assert world.waves[2] == ["n4", "n5"]


def test_a_long_job_holds_up_nobody_even_at_a_limit_of_one():
    world = World(5, n1={"busy": 400}, n2={"busy": 3}, n3={"busy": 3}, n4={"busy": 3}, n5={"busy": 3})
    assert world.run(limit="1")[1]
    assert (world.waves[-1], world.most_out) == (["n1"], 1)


def test_a_long_job_on_the_only_node_of_a_kind_holds_up_no_other_kind():
    world = World(6, n1={"busy": 400, "cpus": 64})
    assert world.run()[1]
    assert world.waves[-1] == ["n1"]


def test_too_many_failures_halt_it_and_the_failed_nodes_serve_on_the_old_image():
    world = World(12, n3={"fails_on": {NEW}}, n5={"panics_on": {NEW}})
    report, well = world.run(limit="4")
    assert not well
    assert "2 failed, which is muster_rollout_failures" in report
    assert "Untouched: n[9-12]" in report
    assert (world.on(NEW), world.drained()) == (["n1", "n2", "n4", "n6", "n7", "n8"], [])
    assert world.ledger.get(Verdict, NEW).approved


def test_a_node_that_fails_on_its_old_image_too_stays_up_and_drained():
    world = World(4, n4={"fails_on": {OLD, NEW}})
    assert "Left drained" in world.run()[0]
    assert (world["n4"].boots, world.drained()) == ([NEW, OLD], ["n4"])


def test_a_node_that_never_comes_back_is_given_up_before_the_trials_of_its_wave_run_out():
    world = World(6)
    with world.ledger.changing("n4") as node:
        node.machine = replace(node.machine, trial_time=0.2)
    world["n4"].reboot = lambda once: setattr(world["n4"], "on", False)
    report, well = world.run()
    assert not well
    assert "n4 failed. Its trial boot failed: after 0.1s" in report
    assert (world.on(NEW), world.drained()) == (["n1", "n2", "n3", "n5", "n6"], ["n4"])

    assert world.ledger.every(runs.Behind) == {"n4": runs.Behind(OLD, unaided=True)}
    world["n4"].on = True
    assert world.run(runs.CATCH_UP, wanted=OLD, nodes=["n4"])[1]
    assert (world["n4"].booted, world.drained(), world.ledger.every(runs.Behind)) == (OLD, [], {})


def test_a_node_with_no_room_for_the_image_is_never_drained():
    world = World(4, n4={"disk_is_full": True})
    report, well = world.run()
    assert "n4 failed. It could not get the image: the image needs 900 MiB" in report
    assert not well
    assert [phase.name for phase in world.ledger.node("n4").phases] == ["fetching", "failed"]


def test_a_node_that_is_off_is_drained_until_it_has_caught_up():
    world = World(4, n1={"on": False})
    report, well = world.run()
    assert well
    assert "Off, and drained until they catch up by themselves when they start: n1" in report
    assert world.drained() == ["n1"]
    world["n1"].on = True
    assert world.run()[1]
    assert (len(world.on(NEW)), world.drained(), world.ledger.every(runs.Behind)) == (4, [], {})


def test_a_node_that_refuses_the_login_is_not_called_off():
    world = World(4, n1={"on": False}, n2={"ssh_error": "root@n2: Permission denied (publickey)."})
    with pytest.raises(MusterError, match=r"^n2 is out of reach: it refuses the login"):
        world.run("reimage", nodes=["n2"])
    report, _ = world.run()
    for text in (world.plan, report):
        ends = {line.rpartition(": ")[2]: line for line in text.splitlines()}
        assert ends["n1"].startswith("Off")
        assert ends["n2"].startswith("Out of reach (it refuses the login")


def test_a_node_that_was_off_throughout_a_rollout_and_its_rollback_is_free_again():
    world = World(3, n1={"on": False})
    world.run()
    world.run("rollback")
    assert (world.drained(), world.ledger.every(runs.Behind)) == ([], {})


def test_a_rollback_downloads_nothing_and_the_next_rollout_leaves_it_alone():
    world = World(5, n5={"diskless": True})
    world.run()
    world.run(wanted=NEWER, nodes=["n1", "n2", "n5"])
    assert world.run("rollback")[1]
    assert (len(world.on(NEW)), world["n1"].downloads, world["n3"].boots) == (5, 2, [NEW])
    assert world.run(wanted=NEWER)[1]
    assert world.run("rollback")[1]
    assert len(world.on(NEW)) == 5


def test_there_is_nothing_to_roll_back_before_the_first_change():
    with pytest.raises(MusterError, match="nothing to roll back"):
        World(2).run("rollback")


@pytest.mark.parametrize("command", ["reimage", "rollout", "rollback"])
@pytest.mark.parametrize("bad", [False, True])
def test_a_run_that_is_killed_at_any_step_is_finished_by_the_next(command, bad):
    for steps in itertools.count():
        world = World(2 if command == "reimage" else 4, n2={"diskless": True, "busy": 3})
        if command == "rollback":
            world.run()
        world["n1"].fails_on = {NEW} if bad else set()
        try:
            world.run(command, steps=steps)
            break
        except Killed:
            with suppress(MusterError):  # once the image is rejected and the canaries are back
                world.run(command)
        assert (world.on(OLD if bad or command == "rollback" else NEW), world.drained()) == (
            list(world.boxes),
            [],
        )
        assert all(len(box.boots) <= 2 for box in world.boxes.values())
    assert steps > 8


@pytest.mark.parametrize("seed", range(60))
def test_whatever_the_cluster_and_the_kills_the_promises_hold(seed):
    """The simulated machines assert, too, that none reboots under a task or takes work on trial."""
    dice = random.Random(seed)
    count, bad, limit = dice.randint(2, 14), dice.random() < 0.3, dice.randint(1, 5)
    features = {
        f"n{number}": {
            "diskless": dice.random() < 0.2,
            "cpus": dice.choice([4, 4, 4, 8, 64]),
            "busy": dice.choice([0, 0, 2, 5, 40]),
            "on": number == 1 or dice.random() < 0.9,
            "blacklisted": number > 1 and dice.random() < 0.1,
            dice.choice(["fails_on", "panics_on"]): {NEW} if bad else set(),
        }
        for number in range(1, count + 1)
    }
    world = World(count, **features)
    for box in world.boxes.values():
        box.busy *= box.on
    for steps in [*(dice.randint(1, 60) for _ in range(dice.randint(0, 3))), 10**9]:
        with suppress(Killed):
            world.run(steps=steps, limit=str(limit), patience=dice.choice([0, 0.0002, 100]))
    off = [name for name, box in world.boxes.items() if not box.on]
    assert world.most_out <= limit
    if bad:
        assert 1 <= len(world.ever_on(NEW)) <= 2
        assert (world.on(NEW), world.drained()) == ([], [])
    else:
        assert (world.on(OLD), world.drained()) == (off, off)
        assert all(box.boots == [NEW] for box in world.boxes.values() if box.on)


def test_a_rollback_passes_over_an_image_that_stopped_at_its_canaries():
    world = everywhere(3, fails_on={NEWER})
    world.run()
    world.run(wanted=NEWER)
    assert world.run("rollback")[1]
    assert len(world.on(OLD)) == 3


def test_a_rollback_after_an_interrupted_trial_undoes_that_trial_and_no_more():
    world = World(3)
    world.run()
    with pytest.raises(Killed):
        world.run(wanted=NEWER, steps=9)
    assert world.on(NEWER) == ["n1", "n2"]
    assert world.run("rollback")[1]
    assert (len(world.on(NEW)), world.drained()) == (3, [])


def test_a_rejected_image_is_tried_again_on_whichever_node_is_named():
    world = World(3, n1={"fails_on": {NEW}})
    world.run()
    assert world.run("reimage", nodes=["n3"], retry_rejected=True)[1]
    assert world.on(NEW) == ["n3"]


@pytest.mark.parametrize("killed", [False, True])
def test_an_image_that_was_rolled_back_needs_its_canaries_again(killed):
    world = World(6)
    world.run()
    world.run("rollback")
    for box in world.boxes.values():
        box.fails_on, box.boots = {NEW}, []
    with pytest.raises(BadInput, match="only 2 nodes may try it"):
        world.run("reimage", nodes=["n1", "n2", "n3"], retry_rejected=True)
    if killed:  # with the pardon given, and no verdict yet
        with pytest.raises(Killed):
            world.run("reimage", nodes=["n4"], retry_rejected=True, steps=2)
    assert not world.run(retry_rejected=not killed)[1]
    assert (len(world.ever_on(NEW)), world.on(NEW)) == (2, [])
    assert not world.ledger.get(Verdict, NEW).approved
