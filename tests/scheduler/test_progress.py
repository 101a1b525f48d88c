"""Arrays, steps, dependencies, time limits, cancel and retry."""

import pytest

from controlplane.model.errors import BadInput
from controlplane.model.jobs import Span, Step
from controlplane.model.records import State
from controlplane.scheduler.effects import Steer
from tests.scheduler.bench import Bench, step


def names(tasks):
    return [task.name for task in tasks]


def test_an_array_runs_each_index_once_and_in_order():
    bench = Bench(nodes=4)
    job = bench.submit(Step(command=("true",), array=(Span(1, 5, 2), Span(10, 10, 1))))
    assert names(bench.schedule()) == ["main.1", "main.3", "main.5", "main.10"]
    bench.finish(job)
    assert (bench.job(job).state, bench.schedule()) == ("succeeded", [])


def test_a_throttle_bounds_an_array_and_lets_later_jobs_by():
    bench = Bench(nodes=4)
    array, later = bench.submit(tasks=9, throttle=2), bench.submit()
    assert bench.starts() == [array, array, later]
    bench.end(bench.running(array)[0])
    assert bench.starts() == [array]


def test_reduce_starts_when_all_of_map_has_succeeded():
    bench = Bench(nodes=4)
    bench.submit(step("map", tasks=2), step("reduce", after=("map",)))
    first, second = bench.schedule()
    bench.end(first)
    assert bench.schedule() == []
    bench.end(second)
    assert names(bench.schedule()) == ["reduce.0"]


def test_a_failed_step_fails_those_after_it_and_spares_the_others():
    bench = Bench(nodes=1, slots=1)
    job = bench.submit(step("a"), step("b", after=("a",)), step("c"))
    bench.end(*bench.schedule(), "failed")
    assert bench.job(job).steps["b"].reason == "step a, which it comes after, failed"
    assert names(bench.schedule()) == ["c.0"]
    bench.finish(job)
    assert (bench.job(job).state, bench.job(job).reason) == ("failed", "a.0: failed")


@pytest.mark.parametrize("submitted", ["before its end", "after its end"])
@pytest.mark.parametrize(
    ("on", "outcome", "runs"),
    [
        ("success", "succeeded", True),
        ("success", "failed", False),
        ("failure", "succeeded", False),
        ("failure", "failed", True),
        ("end", "succeeded", True),
        ("end", "failed", True),
    ],
)
def test_a_job_after_another_runs_on_its_condition_and_else_fails_with_the_reason(
    submitted, on, outcome, runs
):
    bench = Bench(nodes=1)
    first = bench.submit()
    if submitted == "before its end":
        bench.submit(after=[(first, on)])
    assert bench.starts() == [first]
    bench.finish(first, outcome)
    if submitted == "after its end":
        bench.submit(after=[(first, on)])
    assert bench.starts() == [2] * runs
    assert runs or (bench.job(2).state, bench.job(2).reason) == (
        "failed",
        f"job 1, which it comes after, {outcome}",
    )


def test_a_cancellation_runs_down_a_chain_of_thousands():
    bench = Bench()
    last = bench.submit()
    for _ in range(2000):
        last = bench.submit(after=[last])
    bench.cancel(1)
    assert bench.job(2).reason == "job 1, which it comes after, was cancelled"
    assert (bench.job(last).state, bench.scheduler.jobs) == ("failed", {})


@pytest.mark.parametrize(
    ("settings", "asked", "limit"),
    [
        ({}, None, None),
        ({"default_time": 60, "max_time": 90}, None, 60),
        ({"default_time": 60, "max_time": 90}, 90, 90),
        ({"max_time": 90}, None, 90),
    ],
)
def test_settings_give_the_time_limit_of_a_job_that_names_none(settings, asked, limit):
    bench = Bench(**settings)
    assert bench.job(bench.submit(time=asked)).steps["main"].time == limit


def test_more_than_max_time_is_refused():
    with pytest.raises(BadInput, match="the job asks for 2h, and max_time here is 1h"):
        Bench(max_time=3600).submit(time=7200)


def test_an_extension_reaches_running_tasks_and_those_that_wait_and_may_pass_max_time():
    bench = Bench(max_time=3000)
    bench.announce("desk", slots=1, hours="00:00-01:00")
    job = bench.submit(tasks=2)
    (task,) = bench.schedule()
    bench.scheduler.on_extend(task.job, 1000)
    assert bench.commit() == [Steer(task)]
    assert bench.job(job).steps["main"].time == 4000
    bench.end(task)
    assert bench.starts() == []
    bench.announce("n1")
    assert bench.starts() == [job]


def test_a_cancelled_job_ends_when_its_running_tasks_have():
    bench = Bench(nodes=1, slots=1)
    job = bench.submit(tasks=5, retries=3)
    (task,) = bench.schedule()
    assert bench.cancel(job) == [Steer(task)]
    assert bench.job(job).state == "running"
    bench.end(task, "lost")
    assert (bench.job(job).state, bench.job(job).count(State.CANCELLED)) == ("cancelled", 5)
    assert bench.schedule() == []


def test_retry_runs_only_what_failed_and_then_the_steps_after_it():
    bench = Bench(nodes=1)
    job = bench.submit(step("map", tasks=2), step("reduce", after=("map",)))
    good, bad = bench.schedule()
    bench.end(good)
    bench.end(bad, "failed")
    bench.retry(job)
    assert names(bench.schedule()) == ["map.1"]
    bench.finish(job)
    assert names(bench.schedule()) == ["reduce.0"]


def test_retry_delivers_kept_results_without_running_anything():
    bench = Bench(nodes=1)
    job = bench.submit()
    bench.end(*bench.schedule(), failure="the disk is full")
    assert "`muster retry 1`" in bench.job(job).reason
    bench.retry(job)
    (delivery,) = bench.commit()
    bench.scheduler.on_delivered(delivery.task, (), None, bench.time)
    assert (bench.schedule(), bench.job(job).state) == ([], "succeeded")


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ([step("a"), step("a")], "step a is defined twice"),
        ([step("a", after=("b",)), step("b")], "not an earlier step"),
        ([Step()], "has no command"),
        ([step(tasks=10**7 + 1)], "the limit is 10,000,000"),
        ([step(checkpoint=("../x",))], "outside the task's directory"),
        ([step(require=("cpus>16",))], "is not a criterion"),
    ],
)
def test_a_malformed_job_is_refused_whatever_client_sent_it(steps, complaint):
    with pytest.raises(BadInput, match=complaint):
        Bench().submit(*steps)
