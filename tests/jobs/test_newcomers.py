"""What a newcomer types, and is told."""

import pexpect
import pytest


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("sumbit job.yml", "did you mean submit?"),
        ("status", "did you mean queue?"),
        ("run job.yml", "use `muster submit job.yml`"),
        ("submit job.yaml", "did you mean job.yml?"),
        ("run --cpus 4 -- true", "--slots"),
        ("submit b.sh --seed 3", "own options go after --"),
        ("submit --input a.sh b.sh -- wc", "put a glob in quotes"),
        ("run --input a.sh b.sh -- wc", "put a glob in quotes"),
        ("show main.3", "not a job's number"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(cluster, line, remedy):
    for name, content in {"job.yml": "command: date", "a.sh": "#!/bin/sh\n", "b.sh": "#!/bin/sh\n"}.items():
        (cluster.cwd / name).write_text(content)
    assert remedy in cluster.muster(*line.split(), status=2).stderr


def test_a_script_may_follow_an_option_that_takes_a_path(cluster):
    (cluster.cwd / "job.sh").write_text("#!/bin/sh\n")
    line = "submit --dry-run --json --checkpoint md.cpt job.sh -- --seed 3"
    assert "main.0" in cluster.muster(*line.split()).stdout


def test_the_help_cuts_no_description_short(cluster):
    commands = cluster.muster("--help").stdout.partition("\nJobs:\n")[2]
    assert "\nNodes:\n" in commands
    assert "..." not in commands


def test_a_file_that_was_not_made_an_input_is_pointed_out(cluster):
    (cluster.cwd / "data").touch()
    assert "make data an input" in cluster.muster("run", "--", "cat", "data", status=1).stderr


def test_a_person_is_told_where_the_results_went(cluster):
    def at_a_terminal(*command):
        program, *arguments = cluster.command("run", "--", *command)
        with pexpect.spawn(program, arguments, cwd=cluster.cwd, env=cluster.env, timeout=60) as terminal:
            return terminal.read().decode().strip()

    assert at_a_terminal("true") == ""
    told = at_a_terminal("touch", "made")
    assert told == f"muster: results are in {next(cluster.cwd.glob('*/*/made')).parent}"


def test_each_task_can_name_its_outputs_and_their_folder(cluster):
    options = ["--array", "1-2", "--output", "x$MUSTER_INDEX.dat", "--to", "r/${MUSTER_TASK}_of_$MUSTER_JOB"]
    cluster.wait(job := cluster.sh("touch x$MUSTER_INDEX.dat", *options))
    made = {str(path.relative_to(cluster.cwd)) for path in cluster.cwd.rglob("*.dat")}
    assert made == {f"r/main.1_of_{job}/x1.dat", f"r/main.2_of_{job}/x2.dat"}


def test_logs_and_show_name_the_file_that_an_sbatch_script_writes(cluster):
    (cluster.cwd / "job.sh").write_text('#!/bin/sh\necho "$@"\n')
    cluster.wait(job := cluster.submit("job.sh", "--", "--seed", "3"))
    log = cluster.cwd / f"slurm-{job}.out"
    assert log.read_text() == "--seed 3\n"
    assert str(log) in cluster.muster("logs", job).stderr
    story = cluster.muster("show", job).stdout
    assert str(log) in story
    assert "a script, given --seed 3" in story


def test_wait_takes_several_jobs_and_fails_if_any_did(cluster):
    good, bad = cluster.sh("true"), cluster.sh("false")
    assert f"`muster logs {bad}`" in cluster.muster("wait", bad, good, status=1).stderr
    cluster.muster("wait", good, good)


def test_a_retry_that_cannot_start_says_so(cluster):
    first = cluster.sh("true", "--gpus", "9")
    second = cluster.sh("true", "--after", first)
    cluster.muster("cancel", first)
    assert f"job {first}, which it comes after" in cluster.muster("retry", second, status=1).stderr


def test_a_misspelt_key_of_a_criterion_is_pointed_out(cluster):
    def told(criterion):
        return cluster.muster("submit", "--require", criterion, "--", "true").stderr

    assert "cpu may be a misspelling of cpus" in told("cpu>=1")
    assert "misspelling" not in told("cpus>=9999") + told("rack=a")


def test_nodes_may_be_named_one_after_another(cluster):
    cluster.muster("drain", "n1", "n2", "--reason", "fans")
    drained = [node.name for node in cluster.client.nodes() if node.drains]
    cluster.muster("resume", "n1", "n2")
    assert drained == ["n1", "n2"]
