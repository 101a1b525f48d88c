"""Running commands: what a user types, and what comes back."""

import os
import signal
import subprocess

import pytest

from controlplane.model.errors import BadInput
from controlplane.model.jobs import Input, Job, Span, Step
from tests.local_cluster import alive, until


def test_run_shows_both_streams_and_exits_with_the_commands_status(cluster):
    done = cluster.muster("run", "--", "sh", "-c", "echo out; echo err >&2; exit 7", status=7)
    assert done.stdout == "out\n"
    assert done.stderr.startswith("err\n")
    assert "exited with status 7" in done.stderr
    assert not list(cluster.cwd.iterdir())


def test_arguments_meet_no_shell(cluster):
    words = ["a b", "$(id)", "--time", "*", "", "é'\""]
    assert cluster.muster("run", "--", "printf", "[%s]", *words).stdout == "".join(
        f"[{word}]" for word in words
    )


def test_output_arrives_byte_for_byte(cluster):
    (cluster.cwd / "noise").write_bytes(noise := os.urandom(5_000_000))
    assert cluster.muster("run", "--input", "noise", "--", "cat", "noise", text=False).stdout == noise


def test_a_signal_is_told_from_an_exit(cluster):
    cluster.muster("run", "--", "sh", "-c", "kill -SEGV $$", status=128 + signal.SIGSEGV)
    assert cluster.outcomes(cluster.client.queue(finished=True)[-1].id) == ["killed"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("no-such-program", 127, "command not found on n"),
        ("echo hi", 127, "it meets no shell"),
        ("./script", 2, "make script an input"),
        ("/etc/passwd", 126, "Permission denied"),
    ],
)
def test_a_command_that_cannot_run_is_named(cluster, command, status, message):
    assert message in cluster.muster("run", "--", command, status=status).stderr


def test_a_script_saved_with_crlf_says_what_is_wrong(cluster):
    (script := cluster.cwd / "script").write_bytes(b"#!/bin/sh\r\necho hi\r\n")
    script.chmod(0o755)
    assert r"'#!/bin/sh\r'" in cluster.muster("run", "--input", "script", "--", "./script", status=127).stderr


def test_a_task_gets_the_submitters_environment_and_umask_but_not_their_login(cluster):
    env = {"COLOUR": "blue", "SSH_AUTH_SOCK": "/agent"}
    done = cluster.muster(
        "run", "--slots", 2, "--env", "A=b=c", "--", "sh", "-c", "umask; env", env=env, umask=0o027
    )
    lines = done.stdout.splitlines()
    assert {
        "0027",
        "COLOUR=blue",
        "A=b=c",
        "MUSTER_SLOTS=2",
        "MUSTER_TASK=main.0",
        "MUSTER_ATTEMPT=1",
    } <= set(lines)
    assert "SSH_AUTH_SOCK=/agent" not in lines
    assert "COLOUR" not in cluster.muster("run", "--clean-env", "--", "env", env=env).stdout


def test_a_task_starts_with_no_signal_ignored_or_blocked_and_no_stray_file_open(cluster):
    status = cluster.muster("run", "--", "grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status").stdout
    # The C library keeps signals 32 and 33 for itself.
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in status.splitlines()] == [0, 0]
    assert cluster.muster("run", "--", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "100", "2", "3"]


def test_show_has_the_documented_shape(cluster):
    job = cluster.submit("--array", "2-3", "--", "true")
    cluster.muster("wait", job)
    shown = cluster.json("show", job)
    assert (shown["id"], shown["state"]) == (job, "succeeded")
    assert [task["name"] for task in shown["tasks"]] == ["main.2", "main.3"]
    (attempt,) = shown["tasks"][0]["attempts"]
    assert (attempt["outcome"], attempt["exit_code"]) == ("succeeded", 0)
    assert shown["submitted_at"] <= attempt["started_at"] <= attempt["finished_at"] <= shown["finished_at"]
    listed = cluster.json("queue", "--all")[-1]
    assert listed == {key: value for key, value in shown.items() if key not in ("tasks", "steps")}
    assert f"on {attempt['node']}, succeeded after" in cluster.muster("show", job).stdout


def test_logs_follow_a_running_task(cluster):
    job = cluster.sh(f"echo first; until [ -e {cluster.cwd}/go ]; do sleep 0.05; done; echo second")
    with subprocess.Popen(
        cluster.command("logs", job, "-f"), env=cluster.env, stdout=subprocess.PIPE
    ) as logs:
        assert logs.stdout.readline() == b"first\n"
        (cluster.cwd / "go").touch()
        assert logs.stdout.read() == b"second\n"
    assert logs.returncode == 0
    assert cluster.read(f"muster-{job}/main.0/muster-{job}.main.0.out") == "first\nsecond\n"


def test_logs_come_in_the_order_of_the_tasks(cluster):
    job = cluster.sh("echo $MUSTER_INDEX", "--array", "8-12")
    cluster.wait(job)
    assert cluster.muster("logs", job).stdout.split() == ["8", "9", "10", "11", "12"]
    assert cluster.muster("logs", job, "--task", "main.9").stdout == "9\n"


def test_wait_fails_with_the_job_or_the_timeout(cluster):
    assert (
        "main.0: exited with status 1"
        in cluster.muster("wait", cluster.submit("--", "false"), status=1).stderr
    )
    slow = cluster.submit("--", "sleep", 1000)
    assert "still running" in cluster.muster("wait", slow, "--timeout", "0.2s", status=1).stderr


def test_interrupting_run_cancels_the_job(cluster):
    command = cluster.command("run", "--", "sh", "-c", "echo $$; exec sleep 1000")
    with subprocess.Popen(command, env=cluster.env, cwd=cluster.cwd, stdout=subprocess.PIPE) as run:
        pid = run.stdout.readline()
        run.terminate()
    assert run.returncode == 130
    until(lambda: not alive(pid))


def test_retry_runs_only_what_failed_and_then_what_came_after(cluster):
    (cluster.cwd / "job.yml").write_text(f"""
steps:
  first:
    array: 1-2
    command: echo $MUSTER_INDEX > n$MUSTER_INDEX; [ $MUSTER_INDEX = 1 ] || [ -e {cluster.cwd}/mended ]
  second: {{after: [first], command: cat n1 n2}}
""")
    job = cluster.submit("job.yml")
    assert cluster.wait(job, "failed").tasks[2].reason == "step first, which it comes after, failed"
    (cluster.cwd / "mended").touch()
    cluster.muster("retry", job)
    assert [len(task.attempts) for task in cluster.wait(job).tasks] == [1, 2, 1]
    assert cluster.client.log(job) == "1\n2\n"


def test_a_job_sent_twice_with_one_key_is_one_job(cluster):
    job = Job("once", str(cluster.cwd), (Step(command=("true",)),), key=cluster.cwd.name)
    assert cluster.client.submit(job).id == cluster.client.submit(job).id


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", 999999], "there is no job 999999"),
        (["run"], "there is no command"),
        (["run", "--input", "absent.dat", "--", "true"], "absent.dat"),
        (["submit", "--after", 999999, "--", "true"], "there is no job 999999"),
        (["submit", "hostname"], "put -- before it"),
        (["submit", "--time", "10", "--", "true"], "give a number and a unit"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cluster, arguments, message):
    assert message in cluster.muster(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "step",
    [
        Step(),
        Step(command=("true",), after=("main",)),
        Step(command=("a\0b",)),
        Step(command=("true",), checkpoint=("../up",)),
        Step(command=("true",), inputs=(Input("x", "/etc/shadow", bundle="0" * 64),)),
    ],
)
def test_the_head_checks_what_a_client_sends(cluster, step):
    with pytest.raises(BadInput):
        cluster.client.ask(dict, "POST", "/jobs", Job("bad", "/", (step,)))


@pytest.mark.parametrize("arguments", [["queue"], ["run", "--", "true"], ["wait", 1], ["nodes"]])
def test_an_unreachable_head_exits_with_3(new_cluster, arguments):
    assert "the head is not reachable" in new_cluster.muster(*arguments, status=3).stderr


def test_opening_a_stream_anew_loses_none_of_it(cluster):
    script = "echo one; echo two > /dev/stdout; echo a >&2; echo b > /dev/stderr; echo three"
    done = cluster.muster("run", "--", "sh", "-c", script)
    assert (done.stdout, done.stderr) == ("one\ntwo\nthree\n", "a\nb\n")


def test_logs_of_a_task_that_the_job_does_not_have_are_an_error(cluster):
    job = cluster.submit("--array", "1-3", "--", "true")
    assert "no task 'main.4'" in cluster.muster("logs", job, "--task", "main.4", status=2).stderr


def test_tasks_whose_orders_fill_many_frames_all_start(cluster):
    script = "#!/bin/sh\necho ran\nexit\n" + "#" * 3_000_000
    job = cluster.client.submit(
        Job("large", str(cluster.cwd), (Step(script=script, array=(Span(1, 4, 1),)),))
    ).id
    cluster.wait(job)
    assert cluster.client.log(job) == "ran\n" * 4
