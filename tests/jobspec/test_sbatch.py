import contextlib
import getpass

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controlplane.model.errors import BadInput
from controlplane.model.jobs import DISCARD, Dependency, Span
from controlplane.model.site import Site

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def script(*directives, body="true"):
    return "".join(["#!/bin/bash\n", *(f"#SBATCH {line}\n" for line in directives), f"{body}\n"])


def step(desk, *directives, **context):
    return desk.read("job.sh", script(*directives), **context).job.steps[0]


def test_a_plain_script_runs_in_place_with_slurms_defaults(desk):
    job = desk.read("job.sh", script()).job
    (main,) = job.steps
    assert (job.name, main.script, main.in_place) == ("job.sh", script(), str(desk.folder))
    assert main.stdout == main.stderr == f"{desk.folder}/slurm-${{MUSTER_JOB}}.out"
    assert "SLURM_NTASKS" not in main.variables


def test_a_bom_and_crlf_change_nothing(desk):
    clean = script("-J café", "-o out.txt", body="echo é")
    assert desk.read("job", "\ufeff" + clean.replace("\n", "\r\n")) == desk.read("job", clean)


@pytest.mark.parametrize(
    "line",
    ["-J 'a b'", '-J"a b"', "--job-name='a b' # note", r"--job-name a\ b", "--job='a b'", "-J x -vJ 'a b'"],
)
def test_options_are_written_as_on_a_command_line(desk, line):
    assert desk.read("job.sh", script(line)).job.name == "a b"


def test_directives_end_at_the_first_command(desk):
    reading = desk.read("job.sh", "#!/bin/sh\n\n # note\n##SBATCH -c 9\n#SBATCH -c 2\ntrue\n#SBATCH -c 3\n")
    assert reading.job.steps[0].slots == 2
    assert [notice[:9] for notice in reading.notices] == ["job.sh:7:"]


@pytest.mark.parametrize(
    ("time", "minutes"),
    [
        ("90", 90),
        ("1:01", 2),
        ("1:30:00", 90),
        ("1-2", 1560),
        ("1-0:5", 1445),
        ("0-0:0:1", 1),
        ("0", 0),
        ("UNLIMITED", 0),
    ],
)
def test_times_are_read_as_the_manual_defines_them(desk, time, minutes):
    assert step(desk, f"--time={time}").time == (minutes * 60 or None)


@pytest.mark.parametrize(
    ("line", "nodes", "slots", "ranks", "megabytes", "gpus"),
    [
        ("-c 4 --mem 100", 1, 4, None, 100, 0),
        ("-n 4 -c 2 --mem-per-cpu=1G", 1, 8, 4, 8192, 0),
        ("-N 2", 2, 1, 1, 0, 0),
        ("-N 2-4 -n 6", 2, 3, 3, 0, 0),
        ("-N 3 -n 2", 2, 1, 1, 0, 0),
        ("-n 8 --ntasks-per-node=4", 2, 4, 4, 0, 0),
        ("--nodes=2 --tasks-per-node=3 --gpus=4", 2, 3, 3, 0, 2),
        ("--gres=gpu", 1, 1, None, 0, 1),
        ("--gres=gpu:2 --cpus-per-gpu=3 --mem-per-gpu=2GB", 1, 6, None, 4096, 2),
        ("--gres=gpu:a100:3", 1, 1, None, 0, 3),
        ("-n 2 --gpus-per-task=2", 1, 2, 2, 0, 4),
    ],
)
def test_resources_are_counted_for_each_node(desk, line, nodes, slots, ranks, megabytes, gpus):
    it = step(desk, line)
    assert (it.nodes, it.slots, it.ranks, it.memory, it.gpus) == (
        nodes,
        slots,
        ranks,
        megabytes * 2**20,
        gpus,
    )


def test_an_array_has_a_throttle_and_a_file_for_each_task(desk):
    main = step(desk, "--array=1-10:4%2")
    assert (main.array, main.throttle) == ((Span(1, 9, 4),), 2)
    assert main.stdout.endswith("/slurm-${MUSTER_JOB}_${MUSTER_INDEX}.out")
    assert "MUSTER_INDEX" in step(desk, "-a 1-2 -o %j.out").stdout


def test_file_names_are_patterns_relative_to_the_working_folder(desk):
    desk.touch("work/logs/x")
    main = step(desk, "-D work -J a$b -o logs/%x-%u-%%-%2t-%q -e /dev/null")
    assert (main.in_place, main.stderr) == (f"{desk.folder}/work", DISCARD)
    assert main.stdout == f"{desk.folder}/work/logs/a$$b-{getpass.getuser()}-%-00-%q"
    assert main.variables["SLURM_SUBMIT_DIR"] == str(desk.folder)


def test_dependencies_priority_and_nodes_map_across(desk):
    job = desk.read("job.sh", script("-d afterok:1:2,afternotok:3,4 --nice=5 -x n[1-2] -w n3")).job
    assert job.after == (Dependency(1), Dependency(2), Dependency(3, "failure"), Dependency(4, "end"))
    assert (job.priority, job.steps[0].require) == (-5, ("name!=n1", "name!=n2", "name=n3"))


@pytest.mark.parametrize(
    ("export", "seen"),
    [
        ("NONE", {}),
        ("A,C=3", {"A": "1", "C": "3"}),
        ("ALL,A=9,C=3", {"A": "9", "B": "2", "C": "3"}),
        ("A=9,C=3,ALL", {"A": "1", "B": "2", "C": "3"}),
        ("\"C='3,4',A\"", {"A": "1", "C": "'3,4'"}),
    ],
)
def test_export_chooses_the_environment(desk, export, seen):
    job = desk.read("job.sh", script(f"--export={export}"), env={"A": "1", "B": "2"}).job
    assert job.env | job.steps[0].env == seen


def test_options_override_directives_and_the_variables_follow(desk):
    options = {"slots": 6, "array": "5-6", "name": "new", "command": ["argument"]}
    (main,) = desk.read("job.sh", script("-c 2 -J old -o %x.%a"), options).job.steps
    assert (main.variables["SLURM_CPUS_PER_TASK"], main.variables["SLURM_ARRAY_TASK_MAX"]) == ("6", "6")
    assert (main.stdout, main.command) == (f"{desk.folder}/new.${{MUSTER_INDEX}}", ("argument",))


def test_what_is_ignored_is_named(desk):
    notices = desk.read("job.sh", script("-p long --mail-type=END --exclusive", "--gres=gpu:v100:1")).notices
    assert "--partition, --mail-type, --exclusive" in notices[0]
    assert "job.sh:3: the type of GPU (v100)" in notices[1]


@pytest.mark.parametrize("body", ["srun x", "cd a && time srun x", "A=1 /usr/bin/srun x", 'echo "$(srun x)"'])
def test_srun_is_refused_outside_the_slurm_dispatcher(desk, body):
    assert desk.refusal("job.sh", script(body=body)).startswith("job.sh:2: srun works only under")


@pytest.mark.parametrize(
    ("body", "notices"), [("true # srun x", 0), ("my_srun x", 0), ("RUN=srun", 1), ("echo 'a; srun b'", 1)]
)
def test_a_mention_of_srun_is_not_a_call(desk, body, notices):
    assert len(desk.read("job.sh", script(body=body)).notices) == notices


@pytest.mark.parametrize(("site", "options"), [("slurm", {}), ("nanny", {"dispatcher": "slurm"})])
def test_under_slurm_srun_is_allowed_and_slurm_sets_what_it_knows(desk, site, options):
    job = desk.read("job.sh", script("-a 1-2", body="srun x"), options, site=Site(dispatcher=site)).job
    others = {name for name in job.steps[0].variables if not name.startswith("SLURM_ARRAY_")}
    assert (others, job.steps[0].variables["SLURM_ARRAY_TASK_COUNT"]) == ({"SLURM_SUBMIT_DIR"}, "2")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--memory=1G", "not an option of sbatch; did you mean"),
        ("--time = 10", "with no spaces"),
        ("--time", "needs a value"),
        ("--time=1h", "not a time"),
        ("-J 'open", "left open"),
        ("--begin=now+1hour --hold", "--begin, --hold cannot be honoured"),
        ("-d singleton", "cannot be honoured"),
        ("-d afterok:1?afterok:2", "cannot be honoured"),
        ("--gres=fpga:1", "cannot be honoured"),
        ("--mem=1G --mem-per-cpu=1G", "exclude each other"),
        ("-N 1 -n 8 --ntasks-per-node=4", "do not fit"),
        ("-o logs/%j.out", "make it first"),
        ("-D $HOME", "expands no $NAME"),
        ("-i gone", "cannot be read"),
        ("-x n[1-99999999]", "not a list of nodes"),
    ],
)
def test_an_error_gives_the_file_line_and_remedy(desk, line, said):
    refusal = desk.refusal("job.sh", script(line))
    assert refusal.startswith("job.sh:2: ")
    assert said in refusal


def test_a_script_needs_its_interpreter_and_a_shared_folder(desk):
    assert "add #!/bin/bash" in desk.refusal("job.sh", "#SBATCH -c 2\ntrue")
    assert "carriage return" in desk.refusal("job.sh", script("-c 2").replace("\n", "\r"))
    assert "work under /pool" in desk.refusal("job.sh", script(), site=Site(shared=("/pool",)))


names = [
    "-a",
    "-c",
    "-d",
    "-G",
    "-J",
    "-N",
    "-n",
    "-o",
    "-t",
    "-x",
    "--mem",
    "--gres",
    "--export",
    "--nice=",
    "-v",
]
values = st.lists(st.sampled_from([*"019-:,%[]/.\\'=²", "j", "gpu", "afterok", "G"]), max_size=5).map("".join)


@settings(seeded, max_examples=200)
@given(st.lists(st.tuples(st.sampled_from(names), values), max_size=3))
def test_any_directives_give_a_valid_job_or_a_refusal(desk, directives):
    with contextlib.suppress(BadInput):
        assert step(desk, *map(" ".join, directives)).in_place
