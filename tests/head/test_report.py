import re
import statistics
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.cli.report_page import page
from controlplane.head.report import INTERVALS, Durations, make_report
from controlplane.head.store import Store
from controlplane.model.jobs import Job, Step
from controlplane.model.records import Attempt, JobRecord, State, StepRecord, TaskRecord, User
from tests.local_cluster import until

SLOTS = {"n1": 4, "n2": 4, "n10": 2}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "muster.db")


def add(store, job, user, submitted, attempts, state=State.SUCCEEDED, slots=1):
    """A job of one task. Each attempt is its nodes, its start and its end."""
    records = [Attempt("id", nodes, start, True, finished_at=end) for nodes, start, end in attempts]
    times = {
        "started_at": next((start for nodes, start, _ in attempts if nodes), None),
        "finished_at": attempts[-1][2] if state.final else None,
    }
    steps = {"main": StepRecord(1, None)}
    store.save(JobRecord(job, User(user, 1), "job", "nanny", 0, "", submitted, steps, state, **times))
    store.save_spec(job, None, Job("job", "/", (Step(command=("true",), slots=slots),)))
    store.save(TaskRecord(job, "main", 0, submitted, state, records, finished_at=times["finished_at"]))
    store.commit(store.take_batch())


def report(store, now, last=None):
    return make_report(store, "test", SLOTS, now, last)


def slot_times(uses):
    return {use.name: use.slot_time for use in uses}


def test_an_attempt_on_several_nodes_counts_its_slots_on_each(store):
    add(store, 1, "ann", 1000, [(("n1", "n2"), 1060, 1180)], slots=3)
    add(store, 2, "bob", 1000, [(("n1",), 1000, 1240)])
    found = report(store, now=5000)
    assert (found.since, found.until) == (1000, 1240)
    assert [(user.name, user.attempts, user.slot_time, user.share) for user in found.users] == [
        ("ann", 1, 720, 0.75),
        ("bob", 1, 240, 0.25),
    ]
    assert [(node.name, node.use) for node in found.nodes] == [("n1", 0.625), ("n2", 0.375), ("n10", 0)]
    assert found.nodes[0].busy == [1] * 60 + [4] * 120 + [1] * 60
    assert (found.task_time.mean, found.job_time.mean, found.job_wait.mean) == (180, 210, 30)


def test_a_retried_task_counts_once_with_the_time_of_all_its_attempts(store):
    add(store, 1, "ann", 1000, [(("n1",), 1005, 1015), (("gone",), 1050, 1070)])
    found = report(store, now=2000)
    assert (found.task_time.count, found.task_time.mean, found.job_time.mean) == (1, 30, 70)
    assert (found.task_wait.count, found.task_wait.mean) == (1, 5)
    assert slot_times(found.nodes) == {"gone": 20, "n1": 10, "n2": 0, "n10": 0}
    assert (found.nodes[0].slots, found.nodes[0].use) == (None, None)


def test_running_and_cancelled_work_counts_as_use_and_not_as_a_time(store):
    add(store, 1, "ann", 1000, [(("n1",), 1010, None)], State.RUNNING, slots=2)
    add(store, 2, "bob", 1000, [(("n2",), 1010, 1020)], State.CANCELLED)
    found = report(store, now=1100)
    assert slot_times(found.users) == {"ann": 180, "bob": 10}
    assert (found.task_time.count, found.job_time.count, found.task_wait.count) == (0, 0, 2)
    assert found.nodes[0].busy[-1] == 2


def test_time_in_another_engines_queue_is_waiting_and_not_use(store):
    add(store, 1, "ann", 1000, [((), 1000, None)], State.WAITING)
    add(store, 2, "ann", 1000, [((), 1000, 1030), (("n1",), 1040, 1050)])
    found = report(store, now=1100)
    assert (found.users[0].jobs, found.users[0].attempts, found.users[0].slot_time) == (2, 1, 10)
    assert (found.task_wait.count, found.task_wait.mean, found.task_time.mean) == (1, 40, 10)


def test_a_period_has_the_use_within_it_and_the_whole_times_of_what_ended_in_it(store):
    add(store, 1, "old", 100, [(("n1",), 100, 200)])
    add(store, 2, "ann", 100, [(("n2",), 200, 300), (("n1",), 800, 950)])
    found = report(store, now=1000, last=100)
    assert (slot_times(found.users), found.users[0].attempts) == ({"ann": 50}, 1)
    assert (found.task_time.mean, found.job_time.mean, found.task_wait.count) == (250, 850, 0)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(0, 1e7), min_size=1))
def test_the_median_is_right_to_a_thousandth(values):
    durations = Durations()
    for value in values:
        durations.add(value)
    times = durations.times()
    assert times.median == pytest.approx(statistics.median(values), rel=0.0011, abs=1e-5)
    assert times.mean == pytest.approx(statistics.mean(values))
    assert sum(bar.count for bar in times.histogram) == len(values)


def test_the_plot_of_a_node_holds_all_its_slot_time(store):
    for job in range(1, 30):
        add(
            store,
            job,
            "ann",
            1000,
            [(("n1",), 1000 + job * 7.3, 1000 + job * 7.3 + job**2 / 100)],
            slots=job % 3 + 1,
        )
    found = report(store, now=2000)
    plotted = sum(found.nodes[0].busy) * (found.until - found.since) / INTERVALS
    assert plotted == pytest.approx(found.nodes[0].slot_time, rel=0.001)


def test_the_page_keeps_names_as_text_and_needs_nothing_else(store):
    add(store, 1, name := '<img src="x">{{ 7 * 7 }}', 1000, [((name,), 1000, 1010)])
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(html := page(report(store, now=2000)))
    assert texts.count(name) == 3  # as a user, above a plot and as a node
    assert not [
        tag for tag, attributes in tags if tag == "script" or {"src", "href"} & dict(attributes).keys()
    ]
    assert not re.search(r"url\(|@import", html)
    assert [tag for tag, _ in tags].count("svg") == 2 + 1 + 4


def test_the_command_reports_a_real_cluster_and_shows_nothing_private(new_cluster):
    cluster = new_cluster.start()
    assert ": 0 jobs." in cluster.muster("report").stdout
    cluster.muster("report", "--html", "empty.html")
    (cluster.cwd / "private.dat").touch()
    options = ["--array=1-3", "--input=private.dat", "--env=PRIVATE=private", "--name=private"]
    job = cluster.wait(cluster.sh("sleep 0.1 # private", *options))
    running = cluster.submit("--slots=2", "--", "sleep", "300")
    until(lambda: cluster.attempts(running))

    done = cluster.muster("report", "--json", "--html=page.html")
    found = cluster.json("report", "--since=1h")
    times = [task.attempts[0].finished_at - task.attempts[0].started_at for task in job.tasks]
    assert found["task_time"]["mean"] == pytest.approx(statistics.mean(times))
    assert found["job_time"]["median"] == pytest.approx(job.finished_at - job.submitted_at)
    assert found["until"] - found["since"] == pytest.approx(3600)
    ran = found["until"] - cluster.attempts(running)[0].started_at
    assert sum(node["slot_time"] for node in found["nodes"]) == pytest.approx(sum(times) + 2 * ran)
    assert "Busy slots of n2" in cluster.read("page.html")
    assert "private" not in (done.stdout + cluster.read("page.html")).lower()
    assert re.search(r"task time +3 ", cluster.muster("report").stdout)
    assert "above zero" in cluster.muster("report", "--since=0", status=2).stderr
    assert "cannot write" in cluster.muster("report", "--html=no/page.html", status=2).stderr
