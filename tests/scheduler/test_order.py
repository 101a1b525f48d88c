"""Who goes next: age, priority, fair share, caps, reservations and backfill."""

from collections import Counter

import pytest

from controlplane.model.errors import BadInput, MusterError
from controlplane.scheduler.reservations import FIRST_RETHINK, PER_USER
from tests.scheduler.bench import Bench

DAY = 86400


def one_by_one(bench, count):
    """Ends the oldest task and lets the next start, again and again. Returns the jobs that started."""
    started = bench.starts()
    for _ in range(count):
        bench.time += 10
        bench.end(bench.running()[0])
        started += bench.starts()
    return started


def test_one_users_jobs_go_oldest_first_whatever_their_shapes():
    bench = Bench(nodes=1, slots=1)
    jobs = [bench.submit(time=limit) for limit in (50, 10, 50, None, 10)]
    assert one_by_one(bench, 4) == jobs


def test_priority_goes_before_age():
    bench = Bench(nodes=1, slots=1)
    low, usual, high = (bench.submit(priority=priority) for priority in (-1, 0, 5))
    assert one_by_one(bench, 2) == [high, usual, low]


def test_priority_buys_nothing_against_another_user():
    bench = Bench(nodes=1, slots=2)
    pushy, modest = bench.submit(tasks=9, priority=1000), bench.submit(user="bob", tasks=9)
    assert sorted(bench.starts()) == [pushy, modest]


def test_one_users_ten_thousand_tasks_do_not_hold_up_anothers_one():
    bench = Bench(nodes=2)
    bench.submit(tasks=10_000)
    bench.schedule()
    single = bench.submit(user="bob")
    assert one_by_one(bench, 1) == [single]


def spend(bench, user, seconds):
    job = bench.submit(user=user)
    bench.schedule()
    bench.time += seconds
    bench.finish(job)


def test_who_has_used_more_gets_less_but_not_nothing():
    bench = Bench(nodes=1, slots=12)
    spend(bench, "ann", DAY)
    heavy, light = bench.submit(tasks=99), bench.submit(user="bob", tasks=99)
    assert Counter(bench.starts()) == {heavy: 3, light: 9}


def test_usage_halves_with_each_half_life():
    bench = Bench(nodes=1, half_life=DAY)
    spend(bench, "ann", 60)
    assert bench.scheduler.shares.usage("ann", bench.time).amount == pytest.approx(60, rel=0.001)
    assert bench.scheduler.shares.usage("ann", bench.time + 2 * DAY).amount == pytest.approx(15, rel=0.001)


@pytest.mark.parametrize(("pause", "first"), [(0, "bob"), (10 * DAY, "ann")])
def test_much_use_long_ago_weighs_less_than_a_little_today(pause, first):
    bench = Bench(nodes=1, slots=1)
    spend(bench, "ann", 3600)
    bench.time += pause
    spend(bench, "bob", 60)
    jobs = {user: bench.submit(user=user) for user in ("ann", "bob")}
    assert bench.starts() == [jobs[first]]


def test_a_restart_forgets_none_of_what_running_tasks_have_used():
    bench = Bench(nodes=1)
    bench.submit()
    bench.schedule()
    bench.time += 600
    bench.restart()
    assert bench.scheduler.shares.usage("ann", bench.time).amount == pytest.approx(600, rel=0.01)


def test_a_user_holds_no_more_than_user_slots():
    bench = Bench(nodes=4, user_slots=3)
    ann, bob = bench.submit(tasks=9), bench.submit(user="bob", tasks=9)
    assert Counter(bench.starts()) == {ann: 3, bob: 3}


def test_a_task_that_could_never_get_under_the_cap_is_refused():
    with pytest.raises(BadInput, match="asks for 4 slots at once, and user_slots here is 3"):
        Bench(user_slots=3).submit(nodes=2, slots=2)


def test_a_user_has_no_more_unfinished_jobs_than_user_jobs():
    bench = Bench(user_jobs=1)
    first = bench.submit()
    with pytest.raises(MusterError, match="user_jobs"):
        bench.submit()
    bench.cancel(first)
    assert bench.submit() == 2


@pytest.mark.parametrize("owner", ["ann", "bob"])
@pytest.mark.parametrize("wide", [{"slots": 2}, {"nodes": 2, "slots": 2}])
def test_small_jobs_do_not_starve_a_wide_one(owner, wide):
    bench = Bench(nodes=2)
    bench.submit(tasks=4)
    bench.schedule()
    job = bench.submit(user=owner, **wide)
    bench.submit(tasks=10_000)
    assert job in one_by_one(bench, 4)


def test_a_users_small_tasks_do_not_take_the_cap_from_their_wide_one():
    bench = Bench(user_slots=2)
    bench.announce("big", slots=2)
    bench.submit(user="bob", time=100)
    bench.schedule()
    bench.announce("small", slots=1)
    wide, _, brief = bench.submit(slots=2), bench.submit(tasks=99), bench.submit(time=50)
    assert bench.starts() == [brief]
    bench.finish(brief)
    bench.finish(1)
    assert bench.starts() == [wide]


def blocked(limit):
    """Of four slots, two are taken for `limit`, and a job waits for three."""
    bench = Bench(nodes=1, slots=4)
    bench.submit(slots=2, time=limit)
    bench.submit(slots=3)
    assert bench.starts() == [1]
    return bench


def test_cores_do_not_idle_behind_a_blocked_job():
    bench = blocked(3600)
    short = bench.submit(user="bob", tasks=9, time=3600)
    assert bench.starts() == [short, short]


@pytest.mark.parametrize("limit", [3601, None])
def test_what_could_outlast_a_reservation_gets_only_what_that_leaves_spare(limit):
    bench = blocked(3600)
    long = bench.submit(user="bob", tasks=9, time=limit)
    assert bench.starts() == [long]
    bench.finish(1)
    assert bench.starts() == [2]


def test_behind_tasks_with_no_limit_nothing_backfills_the_reserved_room():
    bench = blocked(None)
    bench.submit(user="bob", time=1)
    assert bench.starts() == []


def test_a_blocked_job_keeps_nobody_off_the_nodes_that_it_has_not_reserved():
    bench = blocked(None)
    bench.announce("n2", slots=2)
    other = bench.submit(user="bob", tasks=9)
    assert bench.starts() == [other, other]


def test_a_job_that_no_node_can_run_holds_up_nothing():
    bench = Bench(nodes=1)
    for slots in range(3, 500):
        bench.submit(slots=slots)
    small = bench.submit()
    assert bench.starts() == [small]


def test_a_cancelled_job_gives_up_its_reservation():
    bench = blocked(None)
    other = bench.submit(user="bob")
    bench.cancel(2)
    assert bench.starts() == [other]


def reserved(bench):
    held = bench.scheduler.placer.reservations.held
    return {line.front().step.job.record.id: list(reservation.nodes) for line, reservation in held.items()}


def half_full():
    bench = Bench(nodes=2)
    bench.submit(tasks=2)
    bench.submit(slots=2)
    bench.schedule()
    assert reserved(bench) == {2: ["n1"]}
    return bench


def test_a_reservation_moves_off_a_drained_node():
    bench = half_full()
    bench.drain("n1")
    bench.schedule()
    assert reserved(bench) == {2: ["n2"]}


def test_a_reservation_behind_a_task_that_never_ends_tries_another_node():
    bench = half_full()
    bench.time += FIRST_RETHINK - 1
    young = bench.submit(user="bob", require=("name=n2",))
    assert bench.starts() == [young]
    bench.end(bench.running(1)[1])
    bench.time += 1
    bench.schedule()
    assert reserved(bench) == {2: ["n2"]}


def test_a_user_has_few_reservations_and_their_first_job_is_among_them():
    bench = Bench(nodes=1)
    bench.submit(user="bob")
    bench.schedule()
    for limit in range(1, 2 * PER_USER):
        bench.submit(slots=2, time=limit)
    bench.schedule()
    urgent = bench.submit(slots=2, priority=1)
    bench.schedule()
    assert list(reserved(bench)) == [*range(2, PER_USER + 1), urgent]
