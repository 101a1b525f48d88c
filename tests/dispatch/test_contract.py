"""What every dispatcher does. Each test runs under all three."""

import json
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.local_cluster import alive, until

WORDCOUNT = Path(__file__).parents[2] / "examples/wordcount"
AWKWARD = ["a b", "it's", 'q"q', "$(touch x)", "-rf", "naïve", "back\\nslash", "[1]", ".hidden", "a=b"]


def only_logs_aside(results):
    return {name: text for name, text in results.items() if not name.startswith("muster-")}


def test_a_command_gets_its_arguments_and_gives_back_its_streams_and_status(site):
    script = 'printf "%s|" "$@"; echo oops >&2; echo again >/dev/stderr; exit 7'
    done = site.muster("run", "--", "sh", "-c", script, "sh", *AWKWARD, "", "two\nlines", status=7)
    assert done.stdout == "|".join([*AWKWARD, "", "two\nlines", ""])
    assert "oops\nagain\n" in done.stderr


def test_a_task_gets_the_submitters_environment_and_umask(site):
    given = {
        "PLAIN": "it's $(x) `y`\n\\",
        "BASH_FUNC_f%%": "() {  :\n}",
        "here": "",
        "IFS": "x",
        "o'dd $x": "#",
    }
    done = site.muster("run", "--slots=2", "--", "env", "-0", env=given)
    seen = dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])
    assert {name: seen[name] for name in given} == given
    assert seen["MUSTER_NODE"] == seen["MUSTER_NODES"] == site.attempts(int(seen["MUSTER_JOB"]))[0].node
    assert (seen["MUSTER_TASK"], seen["MUSTER_SLOTS"], seen["OMP_NUM_THREADS"]) == ("main.0", "2", "2")
    assert not [name for name in seen if name.startswith(("MUSTER_CARRIER", "SSH_", "SLURM_ARRAY", "OLDPWD"))]

    script = "umask; grep SigIgn /proc/self/status"
    mask, _, ignored = site.muster("run", "--", "sh", "-c", script, umask=0o027).stdout.split()
    assert (mask, int(ignored, 16) & 0x7FFFFFFF) == ("0027", 0)


def test_inputs_keep_names_and_modes_and_only_what_was_made_comes_back(site):
    for name in AWKWARD:
        (site.cwd / name).write_text(name)
    (site.cwd / "tools/deep").mkdir(parents=True)
    (site.cwd / "tools/deep/copy").write_text(
        '#!/bin/sh\nwhile read -r f; do [ -d "$f" ] || cp "$f" "./$f.out"; done <"$MUSTER_INPUT_LIST"\n'
        'stat -c %a "$0" >tools/mode; chmod 400 tools/mode; printf + >>a=b\n'
    )
    (site.cwd / "tools/deep/copy").chmod(0o750)
    job = site.submit(*(f"--input={name}" for name in (*AWKWARD, "tools")), "--", "tools/deep/copy")
    site.wait(job)
    copies = {f"{name}.out": name for name in AWKWARD}
    assert site.results(job) == copies | {"tools/mode": "750\n", "a=b": "a=b+"}
    assert stat.S_IMODE((site.cwd / f"muster-{job}/main.0/tools/mode").stat().st_mode) == 0o400
    until(lambda: not site.directories(job))


def test_declared_outputs_come_back_and_the_others_are_named_and_kept(site):
    (site.cwd / "in.dat").touch()
    script = "mkdir -p d/e; touch a.dat .b.dat d/e/c.log d/.x stray"
    outputs = ["*.dat", "**/*.log"]
    job = site.sh(script, "--input=in.dat", *(f"--output={pattern}" for pattern in outputs))
    (task,) = site.wait(job).tasks
    assert site.results(job).keys() == {"a.dat", "d/e/c.log"}
    assert task.notes[0] == "it also made .b.dat, d/.x, stray; they were not declared as outputs"
    kept = Path(task.notes[1].rpartition(" in ")[2].rpartition(":")[2])
    until(lambda: list(kept.rglob("stray")))


def test_a_missing_output_fails_the_task_and_the_rest_still_comes_back(site):
    job = site.sh("echo said; echo 1 >made", "--output=made", "--output=not made")
    assert "did not make its output not made" in site.wait(job, "failed").reason
    assert site.results(job) == {"made": "1\n", f"muster-{job}.main.0.out": "said\n"}


def test_a_shared_input_is_linked_and_never_changes_in_silence(site):
    (folder := site.shared / site.cwd.name / "da ta").mkdir(parents=True)
    (folder / "é").write_text("first")
    linked = site.sh('test -L "da ta" && cat "da ta"/*', f"--input={folder}")
    site.wait(linked)
    assert site.client.log(linked) == "first"

    job, _ = site.running(f"{site.gate()}; touch out", f"--input={folder}")
    (folder / "é").write_text("again")
    site.open_gate()
    assert "changed after the job was submitted" in site.wait(job, "failed").reason
    assert site.outcomes(job) == ["staging_failed"]
    assert not only_logs_aside(site.results(job))


def test_an_earlier_steps_output_is_never_written_through_a_link_to_an_original(site):
    (original := site.shared / site.cwd.name / "data").mkdir(parents=True)
    (original / "file").write_text("precious")
    steps = {
        "first": {"command": "mkdir data; echo new >data/file", "outputs": ["data/file"]},
        "second": {"command": "true", "after": ["first"], "inputs": [str(original)]},
    }
    (site.cwd / "job.yml").write_text(json.dumps({"steps": steps}))
    assert "give the two different names" in site.wait(site.submit("job.yml"), "failed").reason
    assert (original / "file").read_text() == "precious"


def test_a_link_among_the_outputs_brings_what_it_leads_to(site):
    script = 'mkdir -p runs/7; echo it >runs/7/log; ln -s "$PWD/runs/7" newest; ln -s newest best'
    site.wait(job := site.sh(script, "--output=best"))
    until(lambda: not site.directories(job))
    assert site.read(f"muster-{job}/main.0/best/log") == "it\n"


def test_the_word_count_example_gives_what_one_pipeline_gives(site):
    shutil.copytree(WORDCOUNT, site.cwd, dirs_exist_ok=True)
    site.wait(site.submit("job.yml"))
    pipeline = ["sh", "-c", "./map texts/* | ./reduce"]
    assert site.read("results/counts.txt") == subprocess.check_output(pipeline, cwd=WORDCOUNT, text=True)
    assert site.read("results/counts.txt").split()[1] == "the"


def test_an_array_keeps_its_throttle_and_a_dependent_job_waits_for_it(site):
    site.cwd = Path(tempfile.mkdtemp(dir=site.shared))
    script = "mkdir busy && echo $MUSTER_INDEX >>order && sleep 0.1 && rmdir busy"
    first = site.sh(script, "--array=3-7:2%1", "--in-place")
    second = site.submit(f"--after={first}", "--in-place", "--", "cat", "order")
    site.wait(second)
    assert site.client.log(second) == "3\n5\n7\n"


def test_cancel_ends_the_whole_tree_even_what_resists_or_has_left_the_session(site):
    script = (
        f"cd {site.cwd}; setsid -f sh -c 'echo $$ >daemon; exec sleep 600'; trap '' TERM; "
        "env -i sleep 600 & echo $! >bare; wait"
    )
    job, main = site.running(script)
    others = until(lambda: all(pids := [site.read("daemon"), site.read("bare")]) and pids)
    site.client.cancel(job)
    site.wait(job, "cancelled")
    assert not any(map(alive, [main, *others]))
    assert site.outcomes(job) == ["cancelled"]


def test_nothing_outlives_a_task_that_ends_by_itself(site):
    site.wait(job := site.sh("sleep 600 & echo $!"))
    assert not alive(site.client.log(job))


def test_a_time_limit_ends_a_task_whose_files_still_come_back(site):
    job = site.sh("echo partial >out; sleep 600", "--time=1s")
    assert "reached its time limit of 1s" in site.wait(job, "failed").reason
    assert site.outcomes(job) == ["timed_out"]
    assert site.results(job) == {"out": "partial\n"}


def test_a_time_limit_can_be_extended(site):
    job, _ = site.running("sleep 4.5", "--time=4s")
    site.client.extend(job, 120)
    site.wait(job)


def test_a_signal_and_a_missing_program_are_named(site):
    killed, missing = site.sh("kill -9 $$"), site.submit("--", "no-such-program", env={"PATH": "/usr/bin"})
    assert "killed by signal 9" in site.wait(killed, "failed").reason
    assert "command not found on" in site.wait(missing, "failed").reason
    endings = [
        (attempt.outcome, attempt.exit_code) for job in (killed, missing) for attempt in site.attempts(job)
    ]
    assert endings == [("killed", 137), ("failed", 127)]


def test_a_failed_task_is_retried_when_its_job_asks(site):
    site.wait(job := site.sh('test "$MUSTER_ATTEMPT" = 2', "--retries=1"))
    assert site.outcomes(job) == ["failed", "succeeded"]


def test_criteria_and_drains_decide_where_a_task_runs(site):
    first, second = (node.name for node in site.client.nodes())
    site.wait(chosen := site.sh("true", f"--require=name={second}"))
    site.client.drain([second], "for a while")
    try:
        site.wait(elsewhere := site.sh("true", "--array=1-3"))
    finally:
        site.client.resume([second])
    assert site.attempts(chosen)[0].node == second
    assert {task.attempts[0].node for task in site.client.show(elsewhere).tasks} == {first}


def test_a_head_that_is_killed_loses_no_task_and_runs_none_twice(site):
    script = f"echo ran >>{site.cwd}/runs.$MUSTER_JOB.$MUSTER_INDEX; {site.gate()}; echo done >out"
    running, pid = site.running(script)
    starting = site.sh(script, "--array=1-5")
    site.signal("head")
    site.open_gate()
    until(lambda: not alive(pid))
    site.revive()
    site.wait(running)
    site.wait(starting)
    assert site.results(running)["out"] == "done\n"
    assert [path.read_text() for path in site.cwd.glob("runs.*")] == ["ran\n"] * 6
    until(lambda: not site.directories(running) + site.directories(starting))


@pytest.mark.root
def test_a_task_runs_as_its_user_and_shows_its_environment_to_no_other(site):
    home, secret = site.home_of("nobody"), os.urandom(8).hex()
    (site.cwd / "private").touch(mode=0o600)
    (site.cwd / "private").write_text("root's")
    script = f"id -un; {site.gate()}; ln -s {site.cwd}/private link; id -u >out"
    job = site.sh(script, user="nobody", cwd=home, env={"SECRET": secret, "odd-secret": secret})
    assert until(lambda: site.client.log(job)) == "nobody\n"
    search = 'read -r word; echo "$word" | grep -rslaFf - "$0" /proc/[0-9]*/cmdline'
    as_another = [
        "setpriv",
        "--reuid=1",
        "--regid=1",
        "--clear-groups",
        "sh",
        "-c",
        search,
        site.folder.parent,
    ]
    assert not subprocess.run(as_another, input=secret, capture_output=True, text=True).stdout
    site.open_gate()
    site.wait(job)
    results = home / f"muster-{job}/main.0"
    assert (results / "out").owner() == "nobody"
    assert (results / "link").is_symlink()
