"""Cost is counted in calls, which do not depend on the machine."""

import cProfile

import pytest

from controlplane.model.jobs import Job
from controlplane.model.records import State
from controlplane.scheduler.placement import STARTS_PER_PASS
from tests.scheduler.bench import Bench, step


def calls(action):
    with cProfile.Profile() as profile:
        action()
    return sum(entry.callcount for entry in profile.getstats())


def test_an_array_of_a_million_costs_no_more_than_one_of_ten_until_it_runs():
    def life(tasks):
        bench = Bench(nodes=1)
        cost = calls(
            lambda: (
                bench.submit(tasks=tasks),
                bench.schedule(),
                bench.why(1),
                bench.restart(),
                bench.cancel(1),
            )
        )
        assert (len(bench.tasks(1)), bench.job(1).count(State.CANCELLED)) == (2, tasks - 2)
        return cost

    assert life(10) * 1.1 > life(1_000_000)


@pytest.mark.parametrize("shapes", ["alike", "all different"])
def test_a_start_costs_the_same_however_many_jobs_wait(shapes):
    def start(waiting):
        bench = Bench(nodes=2)
        for number in range(waiting):
            bench.accept(Job("job", "/", (step(memory=0 if shapes == "alike" else number),)), "ann")
        bench.drain("n2")
        task, _ = bench.schedule()
        return calls(lambda: (bench.end(task), bench.schedule()))

    assert start(3000) < start(10) * 1.2


def test_a_pass_is_bounded_and_the_next_goes_on():
    bench = Bench(nodes=1, slots=STARTS_PER_PASS + 5)
    bench.submit(tasks=10**6)
    assert [len(bench.schedule()) for _ in range(3)] == [STARTS_PER_PASS, 5, 0]


def test_a_pass_does_not_weigh_every_node_anew_for_each_start():
    def cost(tasks):
        bench = Bench(nodes=2000, policy="random")
        bench.submit(tasks=tasks)
        return calls(bench.schedule)

    assert cost(100) < cost(1) * 2
