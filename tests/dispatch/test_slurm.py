"""What is particular to the slurm dispatcher."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from controlplane.dispatch.slurm import request
from tests.dispatch.engines import family
from tests.local_cluster import alive, until

pytestmark = pytest.mark.root
SCRIPTS = Path(__file__).parents[1] / "jobspec/sbatch"


def queued(site, name, fields="%i"):
    return site.engine.run("squeue", "-h", "--array", f"--name={name}", f"--format={fields}").splitlines()


def drain_of(site, node):
    return site.engine.run("sinfo", "-hN", f"--nodes={node}", "--format=%E")


@contextmanager
def preceded(site, program, script):
    """One of Slurm's commands first runs this shell, which plays a part that this small Slurm lacks."""
    wrapper = site.engine.folder / "bin" / program
    wrapper.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which(program)} "$@"\n')
    wrapper.chmod(0o755)
    try:
        yield
    finally:
        wrapper.unlink()


def refusal(limit):
    """In the words of a Slurm with accounting."""
    policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)"
    lines = f'"{limit}" "Batch job submission failed: {policy}"'
    return f"printf 'sbatch: error: %s\\n' {lines} >&2; exit 1"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("script", sorted(path.name for path in SCRIPTS.glob("*.sh")))
def test_a_script_leaves_the_same_files_under_sbatch_and_under_muster(slurm, nanny_site, script):
    folders = [Path(tempfile.mkdtemp(dir=site.shared)) for site in (slurm, nanny_site, slurm)]
    for folder in folders:
        (folder / "work").mkdir(parents=True)
        shutil.copy(SCRIPTS / script, folder)
    ids = [
        slurm.engine.run("sbatch", "--parsable", script, cwd=folders[0]),
        nanny_site.submit(script, cwd=folders[1]),
        slurm.submit(script, cwd=folders[2]),
    ]
    nanny_site.wait(ids[1])
    slurm.wait(ids[2])
    until(lambda: not slurm.engine.run("squeue", "-h", f"--jobs={ids[0]}"))

    def left(folder, job):
        def without_id(name):
            return name.replace(f"slurm-{job}", "slurm-JOB").replace(f".{job}.", ".JOB.")

        return {without_id(name): text for name, text in files_in(folder).items() if name != script}

    real, by_nanny, by_slurm = map(left, folders, ids)
    assert real
    assert by_nanny == real
    assert by_slurm == real


def test_slurms_nodes_are_listed_as_its_own(slurm):
    listed = [(node.name, node.engine, node.slots) for node in slurm.client.nodes()]
    assert listed == [("c1", "slurm", 2), ("c2", "slurm", 2)]


def test_a_step_becomes_one_array_with_its_resources(slurm):
    options = ["--name=shaped", "--array=10-13", "--slots=2", "--memory=300M", "--time=90s", "--priority=-5"]
    job = slurm.sh(slurm.gate(), *options)
    until(lambda: slurm.client.show(job).counts["running"] == 2)
    assert sum(node.busy for node in slurm.client.nodes()) == 4
    assert queued(slurm, "shaped", "%c %m %l %y") == ["2 300M 2:00 5"] * 4
    assert len(set(queued(slurm, "shaped", "%F"))) == 1
    counts = slurm.client.show(job).counts
    assert (counts["running"], counts["waiting"]) == (2, 2)
    slurm.client.cancel(job)
    slurm.wait(job, "cancelled")
    assert not queued(slurm, "shaped")


def test_srun_spreads_a_script_over_its_nodes(slurm):
    script = (
        "#!/bin/sh\n#SBATCH -N 2 -o out\necho $MUSTER_NODES\nsrun sh -c 'echo $SLURMD_NODENAME $X' | sort\n"
    )
    slurm.cwd = Path(tempfile.mkdtemp(dir=slurm.shared))
    (slurm.cwd / "job.sh").write_text(script)
    slurm.wait(job := slurm.submit("job.sh", env={"X": "x"}))
    assert slurm.read("out") == "c1,c2\nc1 x\nc2 x\n"
    assert slurm.attempts(job)[0].nodes == ("c1", "c2")


def test_tasks_cancelled_in_slurm_end_so_whether_they_ran_or_waited(slurm):
    job, pid = slurm.running(slurm.gate(), "--name=doomed", "--array=1-2", "--slots=2", "--require=name=c1")
    slurm.engine.run("scancel", "--name=doomed")
    assert "was cancelled in Slurm" in slurm.wait(job, "failed").reason
    assert slurm.outcomes(job, 0) == slurm.outcomes(job, 1) == ["cancelled"]
    assert not alive(pid)


def test_a_task_that_slurm_times_out_ends_so_and_its_files_come_back(slurm):
    job, pid = slurm.running("echo partial >out; sleep 600", "--name=late", "--time=1h")
    slurm.engine.run("scontrol", "update", f"JobId={queued(slurm, 'late')[0]}", "EndTime=now+1")
    assert "reached its time limit in Slurm" in slurm.wait(job, "failed").reason
    assert (slurm.outcomes(job), slurm.results(job)["out"]) == (["timed_out"], "partial\n")
    assert not alive(pid)


def test_a_task_that_succeeded_before_slurm_gave_its_node_up_keeps_its_result(slurm):
    job, pid = slurm.running(f"{slurm.gate()}; echo $MUSTER_ATTEMPT >out")
    node, (directory,) = slurm.attempts(job)[0].node, slurm.directories(job)
    step = next(parent for parent in psutil.Process(pid).parents() if parent.name() == "slurmstepd")
    slurm.engine.halt(node)
    try:
        step.suspend()
        slurm.open_gate()
        until((directory / "ending").exists)
        slurm.engine.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=silent")
        slurm.wait(job)
    finally:
        step.resume()
        slurm.engine.start_node(node)
    assert (slurm.outcomes(job), slurm.results(job)["out"]) == (["succeeded"], "1\n")


def test_a_task_on_a_node_that_failed_runs_again_only_once_it_is_dead(slurm):
    job, pid = slurm.running("[ $MUSTER_ATTEMPT = 2 ] || sleep 600")
    node, cut_off = slurm.attempts(job)[0].node, family(psutil.Process(pid).ppid())
    slurm.engine.halt(node)
    try:
        for process in cut_off:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        slurm.engine.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=silent")
        until(lambda: "may still run" in slurm.attempts(job)[0].detail)
        assert alive(pid)
        assert slurm.outcomes(job) == [None]
        for process in cut_off:
            with suppress(psutil.NoSuchProcess):
                process.resume()
        slurm.wait(job)
    finally:
        slurm.engine.start_node(node)
    assert slurm.outcomes(job) == ["lost", "succeeded"]
    assert not alive(pid)


def test_drains_and_the_blacklist_reach_slurm_and_each_side_lifts_only_its_own(slurm):
    slurm.engine.run("scontrol", "update", "NodeName=c2", "State=DRAIN", "Reason=bad fan")
    until(
        lambda: [(drain.owner, drain.reason) for drain in slurm.node("c2").drains] == [("slurm", "bad fan")]
    )
    slurm.client.drain(["c1", "c2"], 'new "disk"')
    until(lambda: drain_of(slurm, "c1") == "muster: new disk")
    slurm.client.resume(["c1", "c2"])
    until(lambda: drain_of(slurm, "c1") == "none")
    slurm.client.blacklist_add(["c1"], "odd")
    until(lambda: drain_of(slurm, "c1") == "muster: blacklisted: odd")
    slurm.client.blacklist_remove(["c1"])
    until(lambda: drain_of(slurm, "c1") == "none")
    assert drain_of(slurm, "c2") == "bad fan"
    slurm.engine.run("scontrol", "update", "NodeName=c2", "State=RESUME")


def test_a_drain_reaches_slurm_whatever_its_reason_and_though_another_is_refused(slurm):
    with preceded(slurm, "scontrol", '[ "$2" != NodeName=c1 ] || exit 1'):
        slurm.client.drain(["c1", "c2"], "odd\0bytes")
        try:
            until(lambda: drain_of(slurm, "c2") == "muster: odd bytes")
        finally:
            slurm.client.resume(["c1", "c2"])
    until(lambda: drain_of(slurm, "c2") == "none")


def test_a_drain_is_waited_out_until_jobs_that_are_not_musters_have_ended_too(slurm):
    slurm.engine.run("sbatch", "--nodelist=c1", "--job-name=direct", "-o/dev/null", "--wrap", slurm.gate())
    until(lambda: queued(slurm, "direct", "%T") == ["RUNNING"])
    try:
        assert not slurm.client.drain(["c1"], "reboot")[0].idle
        until(lambda: drain_of(slurm, "c1") == "muster: reboot")
        assert not slurm.node("c1").idle
        slurm.open_gate()
        slurm.muster("drain", "c1", "--reason=reboot", "--wait")
        assert not queued(slurm, "direct")
    finally:
        slurm.client.resume(["c1"])


@pytest.mark.parametrize("reached_slurm", [True, False])
def test_a_head_killed_inside_sbatch_runs_the_task_once(slurm, reached_slurm):
    first_half = f'{shutil.which("sbatch")} "$@" >/dev/null' if reached_slurm else ""
    (stuck := slurm.engine.folder / "bin/sbatch").write_text(
        f'#!/bin/sh\n{first_half}\nrm "$0"\n{slurm.gate()}\n'
    )
    stuck.chmod(0o755)
    job = slurm.sh(f"echo ran >>{slurm.cwd}/runs; {slurm.gate()}")
    until(lambda: not stuck.exists())
    slurm.signal("head")
    slurm.revive()
    until(lambda: slurm.client.show(job).state == "running")
    slurm.open_gate()
    slurm.wait(job)
    assert (slurm.read("runs"), slurm.outcomes(job)) == ("ran\n", ["succeeded"])


def test_a_refusal_by_slurm_fails_the_task_with_slurms_words(slurm):
    slurm.engine.run("scontrol", "update", "PartitionName=all", "State=INACTIVE")
    try:
        reason = slurm.wait(slurm.sh("true"), "failed").reason
    finally:
        slurm.engine.run("scontrol", "update", "PartitionName=all", "State=UP")
    assert "Slurm refused it" in reason
    assert "partition" in reason.lower()


def test_a_limit_that_waiting_cannot_cure_fails_the_task(slurm):
    with preceded(slurm, "sbatch", refusal("QOSMaxWallDurationPerJobLimit")):
        assert "QOSMaxWallDurationPerJobLimit" in slurm.wait(slurm.sh("true"), "failed").reason


def test_tasks_that_meet_the_users_submit_limit_are_offered_again(slurm):
    script = f"if mkdir {slurm.cwd}/refused 2>/dev/null; then {refusal('AssocMaxSubmitJobLimit')}; fi"
    with preceded(slurm, "sbatch", script):
        slurm.wait(job := slurm.sh("true", "--array=1-6"))
    assert [slurm.outcomes(job, task) for task in range(6)] == [["succeeded"]] * 6
    assert (slurm.cwd / "refused").exists()


@pytest.mark.parametrize(("owner", "said"), [("root", "ran\n"), ("daemon", "")])
def test_a_node_runs_nothing_from_a_folder_that_another_user_made(tmp_path, owner, said):
    (tmp_path / "attempt").mkdir()
    (tmp_path / "attempt/task.sh").write_text("echo ran")
    shutil.chown(tmp_path, owner)
    script = request.script(str(tmp_path), ["attempt"])
    env = {"SLURM_ARRAY_TASK_ID": "0", "SLURM_JOB_NUM_NODES": "1"}
    assert subprocess.run(["sh", "-c", script], env=env, capture_output=True, text=True).stdout == said


def test_tasks_run_on_and_wait_while_the_controller_is_away(slurm):
    running, pid = slurm.running(slurm.gate())
    slurm.engine.halt("slurmctld")
    try:
        later = slurm.sh("true")
        slurm.open_gate()
        until(lambda: not alive(pid))
    finally:
        slurm.engine.start_controller()
    for job in (running, later):
        slurm.wait(job)
        assert slurm.outcomes(job) == ["succeeded"]


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--checkpoint=state", "cannot honour checkpoint"),
        ("--priority=1", "cannot honour a priority above 0"),
        ("--require=machine=x86_64", "cannot honour require machine=x86_64"),
        ("--require=name=c9", "no place for 1 slot and name=c9"),
        ("--gpus=1", "no place for 1 slot, 1 GPU"),
    ],
)
def test_what_it_cannot_honour_is_refused_by_name(slurm, option, words):
    assert words in slurm.muster("submit", option, "--", "true", status=2).stderr
