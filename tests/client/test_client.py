"""The Python client, against a real cluster."""

import subprocess
import sys
from pathlib import Path

import pytest

from controlplane.client import Client, MusterError


@pytest.fixture
def client(cluster):
    return Client(cluster.client.socket, folder=cluster.cwd)


def test_results_tell_each_tasks_end_and_where_its_files_are(client, cluster):
    (cluster.cwd / "word").write_text("hello ")
    line = "case $MUSTER_INDEX in 5) cat word >out; echo $WHO >>out;; 7) exit 3;; esac"
    job = client.submit(line, array="5-9:2", inputs=[Path("word")], env={"WHO": "a b"}, retries=0)
    wrote, failed, silent = client.results(job.id)
    assert wrote[:4] == ("main.5", "succeeded", 0, cluster.cwd / f"muster-{job.id}/main.5")
    assert (wrote.folder / "out").read_text() == "hello a b\n"
    assert failed[:5] == ("main.7", "failed", 3, None, "exited with status 3")
    assert silent[:4] == ("main.9", "succeeded", 0, None)


def test_a_path_is_a_job_file_and_options_override_it(client, cluster):
    (cluster.cwd / "job.yml").write_text("command: touch made\nto: here/\n")
    (result,) = client.results(client.submit(Path("job.yml"), to="there").id)
    assert list(result.folder.iterdir()) == [cluster.cwd / "there/made"]


def test_values_may_be_given_as_python_has_them(cluster):
    (cluster.cwd / "a.dat").write_text("a")
    client = Client(str(cluster.client.socket), folder=str(cluster.cwd))
    job = client.submit("cat a.dat", array=range(1, 7, 3), inputs=cluster.cwd.glob("*.dat")).id
    assert [result[:2] for result in client.results(job)] == [
        ("main.1", "succeeded"),
        ("main.4", "succeeded"),
    ]
    assert [node.name for node in client.nodes("name=n2")] == ["n2"]


def test_a_list_meets_no_shell(client):
    job = client.submit(["echo", "$HOME; ls"]).id
    client.wait(job)
    assert client.log(job) == "$HOME; ls\n"


def test_a_job_sent_again_with_its_key_is_not_made_twice(client):
    first, again, other = (client.submit("true", key=key).id for key in ("one", "one", "two"))
    assert first == again != other


def test_a_cancelled_job_has_results_for_the_tasks_that_never_ran(client):
    accepted = client.submit("true", array="1-2", gpus=99)
    assert "no known node" in accepted.notices[0]
    client.cancel(accepted.id)
    assert [result[1:4] for result in client.results(accepted.id)] == [("cancelled", None, None)] * 2


@pytest.mark.parametrize(
    ("options", "complaint"),
    [({"slot": 2}, "did you mean slots"), ({"time": 60}, "a number and a unit"), ({"to": None}, "missing")],
)
def test_a_bad_option_is_refused_in_a_sentence(client, options, complaint):
    with pytest.raises(MusterError, match=complaint):
        client.submit("true", **options)


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        (
            "controlplane.cli.jobs",
            {"aiohttp", "asyncio", "controlplane.jobspec", "importlib.metadata", "ssl"},
        ),
        ("controlplane.cli.nodes", {"aiohttp", "asyncio", "ClusterShell", "importlib.metadata"}),
        ("controlplane.cli.submit", {"aiohttp", "asyncio", "yaml", "importlib.metadata"}),
        ("controlplane.nanny.daemon", {"prometheus_client", "sqlite3", "jinja2"}),
    ],
)
def test_what_must_start_quickly_imports_nothing_slow_in_vain(module, unwanted):
    program = f"import sys, {module}; print(*sys.modules)"
    assert not unwanted & set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
