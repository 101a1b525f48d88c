"""The sentences of `muster why`."""

import pytest

from controlplane.model.nodes import Ban
from tests.scheduler.bench import Bench, G, step


@pytest.fixture
def mixed():
    bench = Bench(nodes=2, slots=4)
    bench.announce("arm", slots=8, machine="aarch64")
    bench.announce("gpu", slots=4, gpus=1)
    return bench


@pytest.mark.parametrize(
    ("keys", "sentence"),
    [
        ({"require": ("cpus>=16",)}, "needs cpus>=16: 0 of 4 nodes have that"),
        ({"slots": 9}, "needs 9 slots: 0 of 4 nodes have that"),
        ({"memory": 64 * G}, "needs 64G of memory: 0 of 4 nodes have that"),
        ({"gpus": 2}, "needs 2 GPUs: 0 of 4 nodes have that"),
        ({"gpus": 1, "nodes": 2}, "needs 1 GPU on each of 2 nodes: 1 of 4 nodes has that"),
        ({"gpus": 1, "slots": 8}, "needs 8 slots and 1 GPU: 0 of 4 nodes have all of that"),
        (
            {"gpus": 1, "slots": 8, "require": ("name=n*",)},
            "needs name=n*, 8 slots and 1 GPU: 0 of 4 nodes have all of that",
        ),
        ({"nodes": 5}, "needs 5 nodes, and the cluster has 4"),
        ({"dispatcher": "slurm"}, "waits in the queue of slurm"),
    ],
)
def test_it_names_what_no_node_has_with_counts(mixed, keys, sentence):
    assert mixed.why(mixed.submit(**keys)) == f"Job 1 {sentence}."


def test_it_speaks_of_no_node_and_of_a_single_one():
    bench = Bench()
    job = bench.submit(slots=2)
    assert bench.why(job) == "Job 1 needs a node, and the nanny dispatcher knows none."
    bench.announce("n1", slots=1)
    assert bench.why(job) == "Job 1 needs 2 slots: 0 of 1 node has that."
    bench.announce("n1", slots=2)
    bench.drain("n1")
    assert bench.why(job) == "Job 1 needs 1 node, and the only one that could run it is drained."


def test_it_counts_what_keeps_nodes_from_work():
    bench = Bench(nodes=5)
    bench.drain("n1")
    bench.drain("n2")
    bench.roster.on_blacklist("n3", Ban("n3", "smoke", 0, "root"))
    bench.wait(60, silent=["n4"])
    assert bench.why(bench.submit(nodes=2)) == (
        "Job 1 needs 2 nodes: 1 of the 5 that could run it is available (2 drained, 1 blacklisted, 1 lost)."
    )


def test_it_explains_hours():
    bench = Bench()
    for name, hours in {"a": "19:00-07:00", "b": "09:00-17:00", "c": "09:00-17:00"}.items():
        bench.announce(name, hours=hours)
    assert bench.why(bench.submit(time=7.5 * 3600)) == (
        "Job 1 needs 1 node: 0 of the 3 that could run it are available "
        "(2 outside their hours, 1 too near the end of its hours)."
    )
    assert bench.why(bench.submit(time=12 * 3600)) == (
        "Job 2 needs more than 12h of unbroken working hours: 0 of 3 nodes have that."
    )


@pytest.mark.parametrize(
    ("count", "jobs"), [(1, "job 1"), (2, "jobs 1 and 2"), (7, "jobs 1, 2, 3, 4, 5 and 2 more")]
)
def test_it_names_the_jobs_that_come_first(count, jobs):
    bench = Bench()
    job = bench.submit(after=[bench.submit() for _ in range(count)])
    assert bench.why(job) == f"Job {job} waits for {jobs} to finish."


def test_it_follows_a_job_through_its_steps():
    bench = Bench(nodes=1)
    job = bench.submit(step("map", tasks=2), step("reduce", after=("map",), slots=3))
    first, second = bench.schedule()
    assert bench.why(job) == (
        "Job 1 has 2 tasks running and 1 waiting; "
        "step reduce comes after step map, where 0 of 2 tasks have succeeded."
    )
    bench.end(first)
    assert bench.why(job) == (
        "Job 1 has 1 task running and 1 waiting; "
        "step reduce comes after step map, where 1 of 2 tasks has succeeded."
    )
    bench.end(second)
    assert bench.why(job) == "Job 1 waits, as step reduce needs 3 slots: 0 of 1 node has that."


def test_it_names_a_running_tasks_node_that_has_gone_silent():
    bench = Bench(nodes=1)
    job = bench.submit()
    bench.schedule()
    bench.wait(20, silent=["n1"])
    assert bench.why(job) == "Job 1 has 1 task running, but the head hears nothing from n1."


def test_it_says_so_when_nothing_waits_and_when_a_job_is_ending():
    bench = Bench(nodes=1)
    job = bench.submit(tasks=2)
    first, _ = bench.schedule()
    assert bench.why(job) == "Job 1 waits for nothing: 2 tasks are running."
    bench.end(first)
    assert bench.why(job) == "Job 1 waits for nothing: 1 task is running."
    bench.cancel(job)
    assert bench.why(job) == "Job 1 is cancelled, and waits for 1 task to end."


def test_it_names_a_throttle():
    bench = Bench(nodes=1)
    job = bench.submit(tasks=5, throttle=1)
    bench.schedule()
    assert bench.why(job) == (
        "Job 1 has 1 task running and 4 waiting; the next is held by its limit of 1 task at once."
    )


def test_it_names_the_cap_only_where_that_is_the_cause():
    bench = Bench(nodes=1, slots=4, user_slots=3)
    bench.submit(slots=2)
    wide, small = bench.submit(slots=2), bench.submit()
    bench.schedule()
    assert bench.why(wide) == "Job 2 needs 2 slots, and is held by its owner's cap of 3 slots, with 2 in use."
    assert bench.why(small) == (
        "Job 3 is held by its owner's cap of 3 slots, with 2 in use "
        "and the rest kept for a task that goes first."
    )
    bench.submit(user="bob", slots=2)
    bench.schedule()
    assert "cap" not in bench.why(bench.submit(priority=1))


def test_it_says_who_else_waits_on_a_full_cluster():
    bench = Bench(nodes=2, slots=1)
    bench.submit(tasks=2, user="cy")
    bench.schedule()
    first, second, _ = bench.submit(memory=G), bench.submit(memory=G), bench.submit(user="bob")
    bench.schedule()
    full = "needs 1 slot and 1G of memory free: 0 of 2 suitable nodes have that now"
    assert bench.why(first) == f"Job 2 {full}; it takes turns with 1 other user."
    assert bench.why(second) == f"Job 3 {full}; 1 job of the same owner will go first."


@pytest.mark.parametrize(("limit", "promise"), [(3600, ", and should start within 50m"), (None, "")])
def test_it_tells_both_sides_of_a_reservation(limit, promise):
    bench = Bench(nodes=1)
    bench.submit(time=limit)
    wide, small = bench.submit(slots=2), bench.submit()
    bench.schedule()
    bench.time += 600
    assert bench.why(wide) == (
        f"Job 2 needs 2 slots free: 0 of 1 suitable node has that now; it has reserved n1{promise}."
    )
    assert bench.why(small).startswith(
        "Job 3 needs 1 slot free: 1 of 1 suitable node has that now, but 1 is reserved for job 2"
    )
