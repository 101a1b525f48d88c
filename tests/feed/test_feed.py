import json
import random
import re
import signal
import socket
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.local_cluster import until


def reports(folder):
    return {
        file.parent.name: json.loads(file.read_text())["report"] for file in folder.glob("done/*/claim.json")
    }


def outcomes(folder):
    return {unit: report["outcome"] for unit, report in reports(folder).items()}


def result(archive, name):
    with tarfile.open(archive) as tar:
        return tar.extractfile(name).read().decode()


def start_feeder(cluster, spawn, *arguments):
    return spawn(
        cluster.command("feed", *arguments), cwd=cluster.cwd, env=cluster.env, stdout=subprocess.DEVNULL
    )


def test_each_unit_of_a_folder_runs_once_and_is_reported_with_its_kind_of_failure(cluster, make_units):
    units = make_units(
        cluster.cwd / "units",
        {
            "a good one": "command: echo $(cat in) $GIVEN $SET $SECRET >out\ninputs: in",
            "exits": "command: exit 3",
            "slow": "command: sleep 100\ntime: 0.2s",
            "misspelt": "comand: ls",
        },
    )
    (units / "a good one/in").write_text("input")
    env = {"GIVEN": "given", "SECRET": "secret"}
    done = cluster.muster("feed", "units", "--env=GIVEN", "--env=SET=set", env=env, status=1)
    assert "4 units ended in this run, and 1 succeeded" in done.stderr
    found = reports(units / "muster-feed")
    assert outcomes(units / "muster-feed") == {
        "a good one": "succeeded",
        "exits": "failed",
        "slow": "timed_out",
        "misspelt": "bad_unit",
    }
    assert found["exits"]["exit_code"] == 3
    assert "job.yml:1: there is no key 'comand'" in found["misspelt"]["detail"]
    assert cluster.read("units/muster-feed/done/a good one/results/main.0/out") == "input given set\n"

    make_units(units, {"later": "command: 'true'"})
    (line,) = cluster.muster("feed", units, cwd="/").stdout.splitlines()
    assert line.startswith("later (job ")


def test_the_cluster_is_kept_full_and_units_are_not_hoarded(cluster, make_units, spawn):
    gate = cluster.cwd / "gate"
    job = f"command: until [ -e {gate} ]; do sleep 0.05; done"
    units = make_units(cluster.cwd / "units", {f"u{number}": job for number in range(9)})
    feeder = start_feeder(cluster, spawn, "units")
    until(lambda: sorted(job.state for job in cluster.client.queue()) == ["running"] * 4 + ["waiting"] * 2)
    assert "another `muster feed` is using" in cluster.muster("feed", "units", status=1).stderr
    feeder.terminate()
    assert feeder.wait() == 128 + signal.SIGINT

    cluster.client.cancel(cluster.client.queue()[-1].id)
    gate.touch()
    cluster.muster("feed", "units", "--finish", status=1)
    assert outcomes(units / "muster-feed") == {f"u{number}": "succeeded" for number in range(5)} | {
        "u5": "cancelled"
    }


def test_a_campaign_that_only_fails_is_not_used_up(cluster, make_units):
    units = make_units(
        cluster.cwd / "units", {f"u{number}": "command: [no-such-program]" for number in range(5)}
    )
    done = cluster.muster("feed", "units", "--max-failures=2", "--max-units=1", status=1)
    assert "2 units in a row did not succeed" in done.stderr
    assert outcomes(units / "muster-feed") == {"u0": "failed", "u1": "failed"}


def test_the_example_server_gets_back_its_gromacs_results(cluster, work_server):
    _, url = work_server(cwd=cluster.cwd, env=cluster.env | {"MUSTER_FEED_TOKEN": "right"})
    assert "check MUSTER_FEED_TOKEN" in cluster.muster("feed", url, status=1).stderr
    cluster.muster("feed", url, env={"MUSTER_FEED_TOKEN": "right"})
    for kelvin in (280, 300, 320):
        assert json.loads(cluster.read(f"campaign/water-{kelvin}K.json"))["outcome"] == "succeeded"
        log = result(cluster.cwd / f"campaign/water-{kelvin}K.tar.gz", "main.0/md.log")
        assert re.search(rf"(?s)ref-t: +{kelvin}\n.*Finished mdrun", log)


def test_no_unit_is_lost_or_run_twice_whichever_process_is_killed(
    new_cluster, make_units, spawn, work_server
):
    cluster, chance = new_cluster.start(nodes=1, slots=4), random.Random(1)
    names = [f"u{number:02}" for number in range(20)]
    job = "command: echo {0} | tee out >>{1}/runs\ninputs: job.yml"
    make_units(cluster.cwd / "units", {name: job.format(name, cluster.cwd) for name in names})
    server, url = work_server("--units=units", cwd=cluster.cwd)

    def progress():
        return len(cluster.read("runs").split())

    for victim in ("feeder", "head", "server"):
        feeder, goal = start_feeder(cluster, spawn, url), min(len(names), progress() + chance.randint(1, 3))
        until(lambda: progress() >= goal)  # noqa: B023
        if victim == "head":
            cluster.signal("head")
            cluster.revive()
        elif victim == "server":
            server.kill()
            server.wait()
            server, _ = work_server("--units=units", f"--port={url.rpartition(':')[2]}", cwd=cluster.cwd)
        assert feeder.poll() in (None, 0)
        feeder.kill()
        feeder.wait()
    cluster.muster("feed", url)

    assert sorted(cluster.read("runs").split()) == names
    assert sorted(job.name for job in cluster.client.queue(True)) == names
    assert [result(cluster.cwd / f"campaign/{name}.tar.gz", "main.0/out").strip() for name in names] == names
    assert {json.loads(cluster.read(f"campaign/{name}.json"))["outcome"] for name in names} == {"succeeded"}
    assert not list(cluster.cwd.glob("muster-feed/open/*"))


# The feeder, killed as it is about to write the Nth thing to its ledger, which is just after each deed.
DYING_FEEDER = """
import itertools, os, sys
from controlplane.cli import main
from controlplane.feed.ledger import Ledger

fatal, writes = int(sys.argv.pop(1)), itertools.count(1)

def mortal(method):
    return lambda *arguments: os.kill(os.getpid(), 9) if next(writes) == fatal else method(*arguments)

Ledger.save, Ledger.close = mortal(Ledger.save), mortal(Ledger.close)
main()
"""


def test_a_deed_that_the_feeder_died_before_recording_is_repeated_without_harm(
    cluster, make_units, work_server
):
    make_units(cluster.cwd / "units", {name: f"command: echo {name} >>{cluster.cwd}/runs" for name in "ab"})
    _, url = work_server("--units=units", cwd=cluster.cwd)
    # Each life gets one step further: a unit is claimed, granted, submitted, seen to end, and reported.
    for fatal in (1, 2, 2, 2, 2):
        command = [cluster.command()[0], "-c", DYING_FEEDER, str(fatal), "feed", url, "--max-units=1"]
        assert subprocess.run(command, cwd=cluster.cwd, env=cluster.env).returncode == -signal.SIGKILL
    first_report = cluster.read("campaign/a.json")
    cluster.muster("feed", url)
    assert sorted(cluster.read("runs").split()) == ["a", "b"]
    assert json.loads(first_report) == json.loads(cluster.read("campaign/a.json"))
    assert outcomes(cluster.cwd / "muster-feed") == {"a": "succeeded", "b": "succeeded"}
    assert not list(cluster.cwd.glob("muster-feed/open/*"))


def test_a_job_that_the_head_has_forgotten_is_not_run_again(new_cluster, make_units, spawn):
    cluster = new_cluster.start(nodes=1, retention="0.5s")
    job = f"command: echo ran >>{cluster.cwd}/runs; until [ -e {cluster.cwd}/gate ]; do sleep 0.05; done"
    units = make_units(cluster.cwd / "units", {"unit": job})
    feeder = start_feeder(cluster, spawn, "units")
    until(lambda: any('"job": 1' in file.read_text() for file in units.glob("muster-feed/open/*/claim.json")))
    feeder.kill()
    feeder.wait()
    (cluster.cwd / "gate").touch()
    until(lambda: not cluster.client.queue(True))
    cluster.muster("feed", "units", status=1)
    assert (outcomes(units / "muster-feed"), cluster.read("runs")) == ({"unit": "forgotten"}, "ran\n")


@pytest.fixture
def scripted_server():
    """Gives these answers in turn to each kind of request, and then the last for ever."""
    answers, heard = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            kind = "".join(self.path.split("/")[4:]) or "claim"
            heard.append((kind, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            status, body, *claimed = answers[kind].pop(0) if answers[kind][1:] else answers[kind][0]
            self.send_response(status)
            self.send_header("Content-Length", str(claimed[0] if claimed else len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}", answers, heard
        server.shutdown()


def test_a_servers_passing_faults_are_waited_out_and_its_refusals_lose_nothing(
    cluster, make_units, scripted_server
):
    url, answers, heard = scripted_server
    units = make_units(cluster.cwd, {"unit": "command: echo made >out"})
    unit = subprocess.run(["tar", "-czC", units / "unit", "."], capture_output=True, check=True).stdout
    offers = [(200, b'{"unit": "%s"}' % name) for name in (b"cut", b"junk")]
    answers["claim"] = [(503, b""), (204, b""), *offers, (410, b"")]
    answers["unit"] = [(200, unit[:20], len(unit)), (200, unit), (200, b"<html>")]
    answers["results"] = [(413, b"")]
    answers["report"] = [(500, b""), (204, b""), (404, b"")]
    done = cluster.muster("feed", url, "--max-units=1", status=1)
    assert outcomes(cluster.cwd / "muster-feed") == {"cut": "results_declined", "junk": "bad_unit"}
    assert cluster.read("muster-feed/done/cut/results/main.0/out") == "made\n"
    first, again, _ = [body for kind, body in heard if kind == "report"]
    assert first == again
    assert "the report is only kept here" in done.stderr


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [((200, b'{"unit": "../../escaped"}'), "as no work server does"), ((302, b""), "check the URL")],
)
def test_a_server_outside_the_protocol_stops_the_feeder(cluster, scripted_server, answer, complaint):
    url, answers, heard = scripted_server
    answers["claim"] = [answer]
    assert complaint in cluster.muster("feed", url, status=1).stderr
    assert len(heard) == 1


def test_a_wrong_source_is_refused_with_the_remedy(cluster, make_units):
    assert "is not a folder" in cluster.muster("feed", "missing", status=2).stderr
    assert "holds no unit" in cluster.muster("feed", ".", status=2).stderr
    make_units(cluster.cwd / "units", {"unit": "command: 'true'"})
    assert "is one unit" in cluster.muster("feed", "units/unit", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as unused:
        url = f"http://me:password@127.0.0.1:{unused.getsockname()[1]}"
        assert "MUSTER_FEED_TOKEN" in cluster.muster("feed", url, status=2).stderr
    for name in ("one", "other"):
        make_units(cluster.cwd / name, {"unit": "command: 'true'"})
    cluster.muster("feed", "one", "--to=feed")
    assert "give --to another folder" in cluster.muster("feed", "other", "--to=feed", status=2).stderr
