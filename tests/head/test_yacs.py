import json
import os
import pwd
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.head.yacs import COMMAND, MAX_CONNECTIONS, MAX_REQUEST, read_request
from controlplane.model.errors import BadInput
from tests.local_cluster import until

RUNS_AS = pwd.getpwuid(os.geteuid()).pw_name if os.geteuid() else "nobody"


def request(job_id, maps=(), reduces=()):
    def tasks(durations):
        return [{"task_id": f"{job_id}_{n}", "duration": duration} for n, duration in enumerate(durations)]

    return json.dumps({"job_id": job_id, "map_tasks": tasks(maps), "reduce_tasks": tasks(reduces)}).encode()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def send(port, data):
    with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
        connection.sendall(data)


def job_named(cluster, job_id):
    return until(lambda: [job for job in cluster.client.queue(True) if job.name == f"yacs-{job_id}"])[-1]


def listening(cluster):
    connections = psutil.Process(cluster.pid("head")).net_connections()
    return {tuple(each.laddr) for each in connections if each.status == psutil.CONN_LISTEN}


def sleepers(cluster):
    found = []
    for process in psutil.Process(cluster.pid("n1")).children(recursive=True):
        with suppress(psutil.Error):
            found += [process] if process.cmdline()[:1] == ["sleep"] else []
    return found


def test_requests_run_as_map_then_reduce_from_a_workers_file_as_windows_saves_it(new_cluster):
    cluster, port = new_cluster, free_port()
    workers = {
        "workers": [{"worker_id": "0", "slots": 2}, {"worker_id": 1, "slots": 1, "labels": {"a": "b"}}]
    }
    (cluster.cwd / "workers.json").write_text(json.dumps(workers, indent=2), "utf-8-sig", newline="\r\n")
    cluster.folder.mkdir(mode=0o700)
    cluster.start("--config", "workers.json", yacs_port=port)
    assert {node.name: node.slots for node in cluster.client.nodes()} == {"n0": 2, "n1": 1}
    assert ("127.0.0.1", port) in listening(cluster)

    for data in (
        request("0", [0.2, 0.4], [0.1]),
        request("1", [0]),
        request(2, [], [-0.0]),
        request("0", [0]),
    ):
        send(port, data)
    until(lambda: len(cluster.client.queue(True)) == 4)
    jobs = sorted(
        (cluster.wait(job.id) for job in cluster.client.queue(True)),
        key=lambda job: (-len(job.tasks), job.name),
    )
    assert [(job.name, [task.name for task in job.tasks]) for job in jobs] == [
        ("yacs-0", ["map.0", "map.1", "reduce.0"]),
        ("yacs-0", ["map.0"]),
        ("yacs-1", ["map.0"]),
        ("yacs-2", ["reduce.0"]),
    ]
    assert {job.owner for job in jobs} == {RUNS_AS}
    *maps, reduce = attempts = [task.attempts[0] for task in jobs[0].tasks]
    assert reduce.started_at >= max(attempt.finished_at for attempt in maps)
    for attempt, duration in zip(attempts, (0.2, 0.4, 0.1), strict=True):
        assert attempt.finished_at - attempt.started_at >= duration


def test_a_task_is_a_bare_sleep_and_the_queue_stays_capped_across_a_restart(new_cluster):
    cluster, port = new_cluster, free_port()
    cluster.env["A_SECRET"] = "of the head"
    cluster.start(nodes=1, slots=1, yacs_port=port, yacs_max_tasks=3)
    send(port, request(name := "$(touch x); `id`", [300], [1]))
    first = job_named(cluster, name)
    (sleeper,) = until(lambda: sleepers(cluster))
    assert (sleeper.cmdline(), sleeper.username()) == (["sleep", "300.000"], RUNS_AS)
    assert "A_SECRET" not in sleeper.environ()
    assert "touch" not in str(sleeper.environ())

    cluster.signal("head")
    cluster.revive()
    send(port, request("too many", [0, 0]))
    until(lambda: "it would add 2 to 2 unfinished tasks" in cluster.daemon_logs())
    for _ in range(5):
        send(port, request("one of these fits", [0]))
    until(lambda: cluster.daemon_logs().count("it would add 1 to 3 unfinished tasks") == 4)
    cluster.client.cancel(first.id)
    cluster.wait(first.id, "cancelled")
    send(port, request("room again", [0, 0]))
    cluster.wait(job_named(cluster, "room again").id)
    assert len(cluster.client.queue(True)) == 3


def test_bad_and_idle_clients_only_delay_a_good_one(new_cluster):
    cluster, port = new_cluster, free_port()
    cluster.start(nodes=1, yacs_port=port, yacs_max_duration="10s")
    complaints = {
        b"GET / HTTP/1.1\r\n\r\n": "it is not a YACS request",
        b" " * MAX_REQUEST + request("large", [0]): "it is larger than 1M",
        request("long", [11]): "longer than yacs_max_duration, 10s",
    }
    for data, complaint in complaints.items():
        send(port, data)
        until(lambda: complaint in cluster.daemon_logs())  # noqa: B023
    with ExitStack() as idle:
        for _ in range(MAX_CONNECTIONS):
            idle.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(b"{")
        send(port, request("good", [0]))
        cluster.wait(job_named(cluster, "good").id)
        assert "it was not sent and closed within 5s" in cluster.daemon_logs()
    assert len(cluster.client.queue(True)) == 1


def test_the_port_is_off_by_default(cluster):
    assert len(listening(cluster)) == 1  # the nannies' own


def test_a_port_that_is_taken_stops_the_head_with_the_reason(new_cluster):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = new_cluster.muster("local", "start", "--nodes=0", f"--set=yacs_port={port}", status=1)
    assert f"cannot listen on yacs_port {port} (Address already in use)" in done.stderr


@pytest.mark.root
def test_tasks_never_run_as_root(new_cluster):
    options = ["--nodes=0", f"--set=yacs_port={free_port()}", "--set=yacs_user=root"]
    assert "has root's rights" in new_cluster.muster("local", "start", *options, status=1).stderr


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(request("0"), id="no tasks"),
        pytest.param(request("0", [-1]), id="negative"),
        pytest.param(request("0", ["1; reboot"]), id="text for a duration"),
        pytest.param(request("0", [float("nan")]), id="NaN"),
        pytest.param(request("0", [10**400]), id="beyond a float"),
        pytest.param(request("\0", [1]), id="NUL"),
        pytest.param(request("\ud800", [1]), id="half a character"),
        pytest.param(request("0", [1])[:-1], id="cut short"),
        pytest.param(request("0", [1]) * 2, id="two objects"),
        pytest.param(b"\xff" + request("0", [1]), id="not UTF-8"),
        pytest.param(b'{"job_id": "0", "more": ' + b"[" * 500_000, id="deep in an unknown key"),
        pytest.param(b'{"job_id": "0", "map_tasks": ' + b"[" * 500_000, id="deep in a known key"),
    ],
)
def test_a_malformed_request_is_refused(data):
    with pytest.raises(BadInput):
        read_request(data, 600)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.characters(codec="utf-8", min_codepoint=1)), st.lists(st.floats(0, 600), min_size=1))
def test_nothing_but_durations_passes_from_a_request_to_its_tasks(job_id, durations):
    (step,) = read_request(request(job_id, durations), 600).steps
    assert step == read_request(request("0", durations), 600).steps[0]
    assert step.command == COMMAND
    assert [float(part.variables["YACS_DURATION"]) for part in step.parts] == pytest.approx(
        durations, abs=0.001
    )
