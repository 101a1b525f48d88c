"""Retries, silent nodes and quarantine."""

import pytest

from controlplane.model.errors import MusterError
from controlplane.model.records import Attempt, Ending, Outcome
from controlplane.scheduler.retries import doubts_checkpoint, patience
from tests.scheduler.bench import Bench, step


@pytest.mark.parametrize(
    ("keys", "outcome", "attempts"),
    [
        ({}, "lost", 4),
        ({}, "stalled", 4),
        ({}, "failed", 1),
        ({}, "timed_out", 1),
        ({"retries": 1}, "failed", 2),
        ({"retries": 0}, "lost", 1),
        ({"in_place": "/home"}, "lost", 1),
        ({"in_place": "/home", "checkpoint": ("md.cpt",)}, "lost", 4),
    ],
)
def test_a_loss_is_retried_by_default_and_a_programs_own_failure_on_request(keys, outcome, attempts):
    bench = Bench(nodes=1)
    job = bench.submit(**keys)
    while bench.schedule():
        bench.finish(job, outcome)
    assert bench.job(job).state == "failed"
    assert len(bench.task(job).attempts) == attempts


def test_a_retry_waits_for_another_node_rather_than_go_back():
    bench = Bench(nodes=2, slots=1)
    job, other = bench.submit(retries=1), bench.submit()
    bench.schedule()
    bench.finish(job, "failed")
    assert bench.schedule() == []
    bench.finish(other)
    assert [task.attempt.nodes for task in bench.schedule()] == [("n2",)]


def test_a_drain_moves_a_task_at_its_checkpoint_and_that_costs_no_retry():
    bench = Bench(nodes=2)
    job = bench.submit(retries=0, checkpoint=("md.cpt",))
    (task,) = bench.schedule()
    bench.drain("n1", move=True)
    bench.scheduler.on_checkpoint(task, bench.time)
    bench.end(task, task.attempt.stop)
    bench.schedule()
    assert [attempt.nodes for attempt in bench.task(job).attempts] == [("n1",), ("n2",)]


def test_a_task_that_never_freezes_is_not_moved_while_a_part_may_still_run():
    bench = Bench(nodes=3)
    job = bench.submit(nodes=2, retries=0, checkpoint=("md.cpt",))
    bench.end(*bench.schedule(), "moved", silent_node="n2")
    assert (bench.schedule(), bench.job(job).state) == ([], "failed")


@pytest.mark.parametrize(("unsaved", "seconds"), [(0, 0), (100, 10), (3600, 360), (7 * 86400, 3600)])
def test_the_more_work_a_restart_would_discard_the_longer_the_head_waits(unsaved, seconds):
    assert patience(Attempt("a", ("n1",), 1000, True), 1000 + unsaved) == seconds
    assert patience(Attempt("a", ("n1",), 0, True, saved_at=1000), 1000 + unsaved) == seconds
    assert patience(Attempt("a", ("n1",), 0, True, stop=Outcome.CANCELLED), unsaved) == 0


@pytest.mark.parametrize(
    ("ending", "after", "doubted"),
    [
        (Ending(Outcome.FAILED, exit_code=1), 5, True),
        (Ending(Outcome.FAILED, exit_code=1), 3600, False),
        (Ending(Outcome.FAILED, exit_code=127), 5, False),
        (Ending(Outcome.STALLED), 3600, True),
        (Ending(Outcome.LOST), 5, False),
    ],
)
def test_a_checkpoint_is_doubted_when_what_resumed_from_it_gets_nowhere(ending, after, doubted):
    assert doubts_checkpoint(Attempt("a", ("n1",), 0, True, resumed_from=2), ending, after) == doubted


def given_up(**keys):
    bench = Bench(nodes=1)
    bench.submit(**keys)
    (task,) = bench.schedule()
    bench.wait(60, silent=["n1"])
    bench.end(task, "lost", silent_node="n1")
    return bench, task.attempt.id


def come_back(bench, *attempts, **keys):
    bench.announce("n1", **keys)
    bench.scheduler.on_node_back("n1", set(attempts), bench.time)
    bench.commit()


@pytest.mark.parametrize("retries", [0, 1])
def test_an_attempt_that_was_not_replaced_goes_on_when_its_node_is_back_even_after_a_restart(retries):
    bench, attempt = given_up(retries=retries)
    bench.restart()
    come_back(bench, attempt)
    assert (list(bench.scheduler.open), bench.schedule()) == ([attempt], [])
    bench.finish(1)
    assert (bench.job(1).state, bench.task(1).retries_used) == ("succeeded", 0)


def test_an_attempt_that_was_replaced_does_not_go_on():
    bench, attempt = given_up()
    bench.announce("n2")
    (task,) = bench.schedule()
    come_back(bench, attempt)
    assert list(bench.scheduler.open) == [task.attempt.id] != [attempt]


def test_a_frozen_attempt_does_not_go_on_where_it_no_longer_fits():
    bench, attempt = given_up(slots=2)
    come_back(bench, attempt, slots=1)
    assert not bench.running()


def test_a_task_that_may_still_run_on_a_silent_node_cannot_be_retried():
    bench, _ = given_up(in_place="/home")
    with pytest.raises(MusterError, match="may still be running on n1"):
        bench.retry(1)
    come_back(bench)
    bench.retry(1)
    assert bench.starts() == [1]


def test_cancelling_a_job_with_a_missing_part_does_not_undo_its_retry():
    bench = Bench(nodes=3, slots=1)
    job = bench.submit(step("wide", nodes=2), step("small"))
    wide, small = bench.schedule()
    bench.end(wide, silent_node="n2")
    bench.end(small, "failed")
    bench.retry(job)
    bench.end(*bench.schedule())
    (missing,) = bench.scheduler.missing.values()
    bench.scheduler.on_cancel(missing.job, "cancelled by ann", bench.time)
    bench.commit()
    assert bench.job(job).state == "succeeded"


def work_off(bench, broken):
    """Broken nodes fail at once what takes the others a while."""
    while bench.schedule() or bench.running():
        doomed = [task for task in bench.running() if task.attempt.nodes[0] in broken]
        for task in doomed or bench.running():
            bench.end(task, "failed" if doomed else "succeeded")


def quarantined(bench):
    return [name for name, node in bench.roster.nodes.items() if "quarantine" in node.drains]


def test_a_broken_node_does_not_eat_the_queue():
    bench = Bench(nodes=3)
    job = bench.submit(tasks=100, retries=1)
    work_off(bench, {"n2"})
    assert (bench.job(job).state, quarantined(bench)) == ("succeeded", ["n2"])
    evidence = bench.roster.nodes["n2"].drains["quarantine"].reason.split("; ")
    assert len(evidence) == 3
    assert evidence[0] == "task main.1 of job 1 (failed here, succeeded on n1)"


def test_a_job_that_fails_everywhere_blames_no_node():
    bench = Bench(nodes=4)
    job = bench.submit(tasks=50, retries=3)
    work_off(bench, set(bench.roster.nodes))
    assert (bench.job(job).state, quarantined(bench)) == ("failed", [])


def fail_on_n1(count, **settings):
    bench = Bench(nodes=1, slots=count, **settings)
    bench.submit(tasks=count, retries=1)
    bench.schedule()
    bench.finish(1, "failed")
    bench.announce("n2", slots=count)
    return bench


def test_a_success_clears_a_node_of_its_earlier_failures():
    bench = fail_on_n1(3)
    good = bench.submit(require=("name=n1",))
    bench.schedule()
    bench.finish(good)
    bench.finish(1)
    assert quarantined(bench) == []


def test_a_repaired_node_is_not_quarantined_again_for_its_old_failures():
    bench = fail_on_n1(6)
    for task in bench.schedule()[:3]:
        bench.end(task)
    assert bench.roster.on_resume("n1", "quarantine")
    bench.finish(1)
    assert quarantined(bench) == []


def test_at_most_half_the_nodes_are_quarantined():
    bench = Bench(nodes=4, slots=1, quarantine_after=1)
    bench.submit(tasks=4, retries=1)
    for task in bench.schedule():
        bench.end(task, "failed")
    bench.announce("good", slots=4)
    for name in ("n1", "n2", "n3", "n4"):
        bench.drain(name)
    for task in bench.schedule():  # all in one commit
        bench.scheduler.on_ended(task, Ending(Outcome.SUCCEEDED), bench.time)
    bench.commit()
    assert quarantined(bench) == ["n1", "n2"]
