"""Where tasks go."""

import random
from collections import Counter

import pytest

from controlplane.model.jobs import Copy, Input
from controlplane.scheduler.policies import Policy, load_average
from controlplane.scheduler.work import Room
from tests.scheduler.bench import POLICIES, Bench, G


def places(tasks):
    return [node for task in tasks for node in task.attempt.nodes]


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_fills_each_slot_and_no_more(policy):
    bench = Bench(policy=policy)
    for name, slots in {"n1": 5, "n2": 7, "n3": 3}.items():
        bench.announce(name, slots=slots)
    bench.submit(tasks=100)
    assert Counter(places(bench.schedule())) == {"n1": 5, "n2": 7, "n3": 3}


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("round-robin", "n1 n2 n1 n2"), ("least-loaded", "n1 n2 n2 n2"), ("pack", "n1 n1 n2 n2")],
)
def test_a_policy_is_chosen_by_name(policy, expected):
    bench = Bench(policy=policy)
    bench.announce("n2", slots=8)
    bench.announce("n1", slots=2)
    bench.submit(tasks=4)
    assert places(bench.schedule()) == expected.split()


@pytest.mark.parametrize("name", ["least-loaded", "pack"])
@pytest.mark.parametrize("seed", range(10))
def test_a_ranking_places_tasks_as_if_it_were_asked_about_every_node_each_time(name, seed, monkeypatch):
    class AskedEachTime(Policy):
        def choose(self, request, candidates):
            return POLICIES[name](self.status, self.chance).choose(request, candidates)

    def history(policy):
        bench, chance, placed = Bench(policy=policy), random.Random(seed), []
        for number in range(12):
            bench.announce(f"n{number}", slots=chance.randint(1, 9), gpus=chance.choice([0, 0, 2]))
        for _ in range(3):
            for _ in range(5):
                needs = {"slots": chance.randint(1, 3), "memory": chance.choice([0, 3 * G])}
                bench.submit(tasks=chance.randint(1, 4), user=chance.choice(["ada", "bo"]), **needs)
            placed += places(bench.schedule())
        return placed

    monkeypatch.setitem(POLICIES, "plain", AskedEachTime)
    assert len(ranked := history(name)) > 10
    assert ranked == history("plain")


def test_the_random_policy_spreads_in_no_order():
    bench = Bench(nodes=3, slots=100, policy="random")
    bench.submit(tasks=90)
    chosen = places(bench.schedule())
    assert min(Counter(chosen)[name] for name in bench.roster.nodes) > 15
    assert chosen != chosen[:3] * 30


def test_data_local_goes_to_the_node_that_holds_the_inputs():
    bench = Bench(nodes=3, policy="data-local")
    bench.submit(inputs=(Input("a.dat", None, (Copy("/data/a.dat", "n2"),)),))
    assert places(bench.schedule()) == ["n2"]


def test_another_status_lets_a_policy_see_load_from_outside():
    bench = Bench(nodes=2, status=load_average)
    bench.roster.on_heard("n1", bench.now, load=1.5)
    bench.submit()
    assert places(bench.schedule()) == ["n2"]


def test_a_task_takes_the_slots_and_the_memory_that_it_asks_for():
    bench = Bench(nodes=1, slots=8)
    wide, heavy = bench.submit(slots=3), bench.submit(tasks=5, memory=3 * G)
    assert bench.starts() == [wide, heavy, heavy]
    assert bench.scheduler.floor.used["n1"] == Room(5, 6 * G, 0)


def test_criteria_choose_the_node():
    bench = Bench(nodes=2)
    bench.announce("n3", machine="aarch64")
    bench.submit(tasks=3, require=("machine=aarch*",))
    assert places(bench.schedule()) == ["n3", "n3"]


def test_each_gpu_goes_to_one_task_and_is_reused_after_it():
    bench = Bench()
    bench.announce("g1", slots=8, gpus=3)
    bench.submit(gpus=2)
    bench.submit(tasks=2, gpus=1)
    first, second = bench.schedule()
    assert [first.attempt.gpus, second.attempt.gpus] == [{"g1": ("0", "1")}, {"g1": ("2",)}]
    bench.end(second)
    assert [task.attempt.gpus for task in bench.schedule()] == [{"g1": ("2",)}]


@pytest.mark.parametrize("policy", POLICIES)
def test_other_work_prefers_nodes_without_gpus(policy):
    bench = Bench(nodes=1, policy=policy)
    bench.announce("g1", gpus=1)
    bench.submit(tasks=3)
    assert places(bench.schedule()) == ["n1", "n1", "g1"]


def test_a_task_on_several_nodes_gets_all_at_once_or_none():
    bench = Bench(nodes=2, slots=1)
    small, wide = bench.submit(), bench.submit(nodes=2)
    assert bench.starts() == [small]
    bench.finish(small)
    assert places(bench.schedule()) == ["n1", "n2"] == places(bench.running(wide))


def test_a_task_is_not_started_where_it_would_overrun_the_window():
    bench = Bench()
    bench.announce("desk", slots=4, hours="19:00-07:00")
    bench.time += 6 * 3600
    long, short, unlimited = bench.submit(time=3601), bench.submit(time=3599), bench.submit()
    assert bench.starts() == [short, unlimited]
    bench.time += 12 * 3600
    assert bench.starts() == []
    bench.time += 3600
    assert bench.starts() == [long]


def test_an_engine_is_handed_tasks_with_no_nodes_and_they_run_once_it_places_them():
    bench = Bench(nodes=1)
    job = bench.submit(dispatcher="slurm", slots=64, checkpoint=("md.cpt",))
    (task,) = bench.schedule()
    assert (task.attempt.nodes, bench.job(job).state) == ((), "waiting")
    bench.scheduler.on_placed(task, ["unknown-here"], bench.time)
    bench.scheduler.on_checkpoint(task, bench.time)
    bench.commit()
    assert bench.job(job).state == "running"


def test_an_engine_gets_a_thousand_tasks_of_a_user_at_a_time():
    bench = Bench()
    bench.submit(dispatcher="slurm", tasks=5000)
    tasks = bench.schedule()
    assert len(tasks) == 1000
    bench.end(tasks[0])
    assert len(bench.schedule()) == 1


def test_a_node_of_another_engine_gets_nothing():
    bench = Bench(nodes=2)
    bench.roster.on_engine("n1", "slurm")
    bench.submit(tasks=4)
    assert places(bench.schedule()) == ["n2", "n2"]
