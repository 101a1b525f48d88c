import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.jobspec import Context, command_job
from controlplane.jobspec.arrays import parse_array
from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Copy, Dependency, Input, Output
from controlplane.model.site import Site


def step(desk, context=None, **options):
    return command_job(["true"], options, desk.context(**context or {})).job.steps[0]


def names(inputs):
    return [item.name for item in inputs]


def test_a_command_meets_no_shell(desk):
    job = command_job(["/bin/echo", "$(id)", "a b", ""], {}, desk.context(umask=0o027)).job
    assert (job.name, job.folder, job.umask) == ("echo", str(desk.folder), 0o027)
    assert job.steps[0].command == ("/bin/echo", "$(id)", "a b", "")


def test_options_are_read_as_typed(desk):
    options = {"slots": "4", "memory": "2G", "time": "1h30m", "stall-after": "10m", "env": ["A=b=c", "B="]}
    job = command_job(["true"], {**options, "after": [7, "8"], "priority": "-2"}, desk.context()).job
    (main,) = job.steps
    assert (main.slots, main.memory, main.time, main.stall_after) == (4, 2 * 2**30, 5400, 600)
    assert main.env == {"A": "b=c", "B": ""}
    assert (job.after, job.priority) == ((Dependency(7), Dependency(8)), -2)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"slots": "0"}, "--slots: '0' will not do"),
        ({"time": "60"}, "--time: '60' is not a duration"),
        ({"time": "0"}, "above 0"),
        ({"require": ["cpus>2"]}, "--require: 'cpus>2' is not a criterion"),
        ({"env": ["A"]}, "write NAME=VALUE"),
        ({"after": ["last"]}, "not a job's id"),
        ({"inputs": ["date.txt"]}, "date.txt does not exist; did you mean data.txt?"),
        ({"inputs": ["*.gro"]}, "--input: no file matches"),
        ({"inputs": ["/dev/null"]}, "not a file or a folder"),
        ({"inputs": ["data.txt", "old/data.txt"]}, "would both be data.txt"),
        ({"inputs": ["catalog:gone"]}, "no entry 'gone'"),
        ({"inputs": ["catalog:?year=1"]}, "no catalog entry matches"),
        ({"outputs": ["../x"]}, "--output: '../x' is outside"),
        ({"checkpoint": ["/tmp/x"]}, "outside the task's directory"),
        ({"checkpoint_gap": "1m"}, "needs a checkpoint"),
        ({"to": "data.txt/results"}, "data.txt is not a folder"),
        ({"in_place": True, "to": "out"}, "--to: in place"),
        ({"in_place": True, "outputs": ["x"]}, "leave out outputs"),
        ({"files_per_task": 1}, "no inputs to split"),
        ({"files_per_task": 1, "inputs": ["data.txt"], "array": "1-2"}, "either an array or split"),
        ({"ranks": 4, "slots": 2}, "at least 4 slots"),
        ({"array": "5-1"}, "count upwards"),
        ({"array": "1-9:0"}, "count upwards"),
        ({"array": "1-5,3"}, "index 3 twice"),
        ({"array": "1-999999999999"}, "may have 10000000 tasks"),
        ({"name": "caf\udce9"}, "'caf\\xe9' is not UTF-8"),
    ],
)
def test_a_bad_option_is_named_with_its_remedy(desk, options, said):
    desk.touch("data.txt", "old/data.txt")
    with pytest.raises(BadInput) as caught:
        step(desk, **options)
    assert said in str(caught.value)


def test_a_missing_command_is_refused(desk):
    with pytest.raises(BadInput, match="no command"):
        command_job([], {}, desk.context())


def test_a_local_program_must_travel_with_the_task(desk):
    desk.touch("run.sh")
    with pytest.raises(BadInput, match=r"make run\.sh an input"):
        command_job(["./run.sh"], {}, desk.context())
    assert command_job(["./run.sh"], {"inputs": ["run.sh"]}, desk.context()).job.name == "run.sh"


def test_inputs_are_files_folders_and_globs_each_taken_once(desk):
    desk.touch("d/b.dat", "d/a.dat", "d/.hidden.dat", "tools/x")
    assert names(step(desk, inputs=["d/*.dat", "tools/", "./d/a.dat"]).inputs) == ["a.dat", "b.dat", "tools"]


def test_an_existing_name_wins_over_its_reading_as_a_glob(desk):
    desk.touch("run[1].dat", "run1.dat")
    assert names(step(desk, inputs=["run[1].dat"]).inputs) == ["run[1].dat"]


def test_dot_dot_leaves_a_link_as_the_kernel_does(desk):
    desk.touch("far/away/here", "far/x", "x")
    (desk.folder / "link").symlink_to("far/away")
    assert step(desk, inputs=["link/../x"]).inputs == (Input("x", f"{desk.folder}/far/x"),)


def test_a_file_whose_name_is_not_utf8_is_refused(desk):
    desk.touch("caf\udce9.dat")
    with pytest.raises(BadInput, match="not UTF-8"):
        step(desk, inputs=["*.dat"])


def test_catalog_inputs_carry_their_copies(desk):
    on_node = Copy("/disk/b.dat", "n2")
    desk.entries = [Entry("a", (Copy("/pool/a.dat"),)), Entry("b", (on_node,), {"year": "2025"})]
    found = step(desk, inputs=["catalog:a", "catalog:?year=2025"]).inputs
    assert found == (Input("a.dat", "/pool/a.dat"), Input("b.dat", None, (on_node,)))
    with pytest.raises(BadInput, match="must be staged"):
        step(desk, inputs=["catalog:b"], in_place=True)


def test_split_inputs_are_shared_out_and_common_ones_go_to_all(desk):
    desk.touch("a.dat", "b.dat", "c.dat", "reference.dat")
    split = step(desk, inputs=["*.dat"], common_inputs=["reference.dat"], files_per_task="2")
    assert [names(split.task_inputs(n)) for n in range(split.size)] == [
        ["a.dat", "b.dat", "reference.dat"],
        ["c.dat", "reference.dat"],
    ]


def test_inputs_of_different_tasks_may_share_a_name(desk):
    desk.touch("1/x", "2/x", "x")
    assert step(desk, inputs=["*/x"], files_per_task=1).size == 2
    with pytest.raises(BadInput, match="would both be x"):
        step(desk, inputs=["*/x"], common_inputs=["x"], files_per_task=1)


def test_dollars_in_paths_stay_text_and_nothing_is_created(desk):
    main = step(desk, outputs=["./$x*"], to="new/$HOME")
    assert (main.outputs, main.to) == ((Output("$$x*"),), f"{desk.folder}/new/$$HOME")
    assert list(desk.folder.iterdir()) == []


@pytest.mark.parametrize("options", [{}, {"to": "new/results"}])
def test_a_destination_that_cannot_be_written_is_refused(options):
    user = os.getuid()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        os.setresuid(user or 65534, user or 65534, user)  # root can write anywhere
        try:
            with pytest.raises(BadInput, match="cannot be written"):
                command_job(["true"], options, Context(folder=Path(folder)))
        finally:
            os.setresuid(user, user, user)


def test_a_site_can_make_in_place_the_default_for_jobs_that_stage_nothing(desk):
    sharing = {"site": Site(shared=(str(desk.folder.parent),), in_place=True)}
    assert step(desk, sharing).in_place == str(desk.folder)
    assert step(desk, sharing, outputs=["x"]).in_place is None
    assert step(desk, sharing, in_place=False).in_place is None
    assert step(desk, {"site": Site(shared=("/pool",), in_place=True)}).in_place is None


def test_in_place_needs_a_shared_folder_only_where_the_site_lists_them(desk):
    assert step(desk, in_place=True).in_place == str(desk.folder)
    with pytest.raises(BadInput, match="work under /pool"):
        step(desk, {"site": Site(shared=("/pool",))}, in_place=True)


def test_tasks_inherit_only_what_is_true_on_another_host(desk):
    kept = dict.fromkeys(
        ["PATH", "HOME", "MUSTER_DIR", "SLURM_CONF", "XDG_CONFIG_HOME", "BASH_FUNC_module%%"], "x"
    )
    gone = ["HOSTNAME", "SSH_AUTH_SOCK", "PWD", "_", "MUSTER_INPUT_3", "SLURM_JOB_ID", "CUDA_VISIBLE_DEVICES"]
    context = desk.context(env={**kept, **dict.fromkeys(gone, "x"), "LATIN": "caf\udce9"})
    reading = command_job(["true"], {}, context)
    assert reading.job.env == kept
    assert reading.notices == ["the variable 'LATIN' is not UTF-8, so tasks do not get it"]
    assert command_job(["true"], {"clean_env": True}, context).job.env == {}


def test_a_command_is_read_without_the_slow_imports():
    code = "import sys, controlplane.jobspec as j; j.command_job(['true']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "pyexpat", "importlib.metadata"} & set(loaded)


@settings(derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 12), st.integers(1, 5)), min_size=1, max_size=4))
def test_an_array_has_exactly_the_indices_written(ranges):
    written = ",".join(f"{first}-{first + length}:{stride}" for first, length, stride in ranges) + "%3"
    wanted = [index for first, length, stride in ranges for index in range(first, first + length + 1, stride)]
    if len(set(wanted)) < len(wanted):
        with pytest.raises(BadInput, match="twice"):
            parse_array(written)
    else:
        spans, throttle = parse_array(written)
        assert (sorted(index for span in spans for index in span.indices), throttle) == (sorted(wanted), 3)
