import contextlib
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from controlplane.jobspec import read_job
from controlplane.jobspec.keys import JOB_KEYS, KEYS, SPELLINGS, STEP_KEYS
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Dependency, Output
from controlplane.model.site import Site

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = json.loads((DOCS / "job.schema.json").read_text())
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)

PIPELINE = """\
name: café
env: {A: one, B: two}
steps:
  simulate:
    after: [prepare]
    command: [engine, -in, start.bin]
    require: [machine=x86_64, cpus>=2]
    checkpoint: [state.cpt, "*.trj"]
    env: {B: three}
    to: results/
  prepare:
    command: |
      convert données.txt
      mv out start.bin
    inputs: [données.txt]
    outputs: [start.bin]
"""


def test_steps_come_after_those_they_need(desk):
    desk.touch("données.txt")
    job = desk.read("job.yml", PIPELINE).job
    prepare, simulate = job.steps
    assert (job.name, prepare.name, simulate.after) == ("café", "prepare", ("prepare",))
    assert prepare.command == ("sh", "-c", "convert données.txt\nmv out start.bin\n")
    assert prepare.outputs == (Output("start.bin"),)
    assert simulate.command == ("engine", "-in", "start.bin")
    assert (simulate.checkpoint, simulate.outputs) == (("state.cpt", "*.trj"), None)
    assert (prepare.env, simulate.env) == ({"A": "one", "B": "two"}, {"A": "one", "B": "three"})


def test_a_bom_and_crlf_change_nothing(desk):
    desk.touch("données.txt")
    assert desk.read("job", "\ufeff" + PIPELINE.replace("\n", "\r\n")) == desk.read("job", PIPELINE)


def test_paths_are_relative_to_the_file_and_those_of_options_to_the_submitter(desk):
    desk.touch("jobs/a", "b")
    job = desk.read("jobs/count.yml", "{command: wc, input: a, to: out}", {"common_inputs": ["b"]}).job
    assert [item.path for item in job.steps[0].inputs] == [f"{desk.folder}/jobs/a", f"{desk.folder}/b"]
    assert (job.name, job.folder, job.steps[0].to) == ("count", str(desk.folder), f"{desk.folder}/jobs/out")


def test_options_override_every_step(desk):
    desk.touch("other.txt")
    options = {"slots": "3", "env": ["A=new"], "inputs": ["other.txt"], "after": ["4"], "name": "x"}
    job = desk.read("job.yml", PIPELINE, options).job
    assert {(step.slots, step.env["A"], step.inputs[0].name) for step in job.steps} == {
        (3, "new", "other.txt")
    }
    assert (job.name, job.after, job.steps[1].env["B"]) == ("x", (Dependency(4),), "three")


def test_scalars_stay_as_they_were_typed(desk):
    job = desk.read(
        "job.yml", "command: true\nname: 007\nslots: 010\nenv: {A: 1.10, B: no, C: '', 1: 1:30}"
    ).job
    (step,) = job.steps
    assert (job.name, step.command, step.slots) == ("007", ("sh", "-c", "true"), 10)
    assert step.env == {"A": "1.10", "B": "no", "C": "", "1": "1:30"}


def test_anchors_and_merges_share_keys_between_steps(desk):
    job = desk.read("job.yml", "steps:\n  a: &a {command: x, slots: 2}\n  b: {<<: *a, command: [y]}").job
    assert [(step.command[-1], step.slots) for step in job.steps] == [("x", 2), ("y", 2)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        ("command: x\nslot: 2", 2, "did you mean slots?"),
        ("command: x\n\nslots: 2\nslots: 3", 4, "already given at job.yml:3"),
        ("command: x\nin-place: no\nin_place: no", 3, "already given at job.yml:2"),
        ("command: x\narray: 1:30", 2, "not a range of indices"),
        ("command: x\ninputs:\n  - job.yml\n  - gone", 4, "does not exist"),
        ("command: x\ninputs: [catalog:gone]", 2, "no entry 'gone'"),
        ("command: x\nto: job.yml/out", 2, "is not a folder"),
        ("command: x\nto: ~", 2, "missing or null"),
        ("command: x\noutputs: *.txt", 2, "quote"),
        ("command: x\noutputs: *out", 2, "quote a glob"),
        ("command: ! grep x y", 1, "quote a value that starts with !"),
        ("command: echo a: b", 1, "quote"),
        ("command: {a: b}", 1, "put it in quotes"),
        ('command: "a\\0"', 1, "NUL"),
        ("command: x\nname: a\x07", 2, "control character"),
        (b"command: x\nname: caf\xe9", 2, "save the file as UTF-8"),
        ("command: x\n---\ncommand: y", 3, "second document"),
        ("slots: 2", 1, "no command"),
        ("# nothing", 1, "must be a mapping"),
        ("command: x\nsteps: {a: {command: y}}", 1, "move it into a step"),
        ("steps:\n  a:\n    command: x\n    priority: 1", 4, "move it to the top"),
        ("steps:\n  a.b: {command: x}", 2, "cannot be a step's name"),
        ("steps:\n  first: {command: x}\n  b: {command: x, after: frist}", 3, "did you mean first?"),
        ("steps:\n  a: {command: x, after: b}\n  b: {command: x, after: a}", 2, "cycle (a after b after a)"),
        pytest.param("command: " + "[" * 30 + "]" * 30, 1, "may nest 20 deep", id="deep"),
        pytest.param("command: " + "[" * 100_000, 1, "nest", id="very deep"),
        pytest.param(BOMB, 17, "aliases expanded", id="aliases"),
        ("command: &a [*a]", 1, "no anchor &a"),
        pytest.param(
            "steps:\n" + "".join(f"  s{n}: {{}}\n" for n in range(1001)), 1, "1000 steps", id="steps"
        ),
    ],
)
def test_an_error_gives_the_file_line_and_remedy(desk, content, line, said):
    refusal = desk.refusal("job.yml", content)
    assert refusal.startswith(f"job.yml:{line}: ")
    assert said in refusal


def test_limits_hold_for_the_job_as_a_whole(desk):
    assert "may have 8M" in desk.refusal("job.yml", "command: x\n#" + "x" * 2**23)
    steps = "array: 1-6000000\nsteps: {a: {command: x}, b: {command: x}}"
    assert "may have 10000000 tasks" in desk.refusal("job.yml", steps)


def test_a_file_that_no_reader_of_the_site_knows_is_refused(desk):
    assert "reads (yaml)" in desk.refusal("job.sh", "#!/bin/sh\ncommand: x", site=Site(readers=("yaml",)))
    assert "--entities" in desk.refusal("job.yml", "command: x", entities={"a": "1"})
    with pytest.raises(BadInput, match=r"gone\.yml: No such file"):
        read_job("gone.yml", desk.context())


@seeded
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=4))
def test_any_argument_arrives_unchanged(desk, arguments):
    content = yaml.safe_dump({"command": ["echo", *arguments]})
    assert desk.read("job.yml", content).job.steps[0].command == ("echo", *arguments)


words = st.sampled_from(
    [*KEYS, "steps", "a", "1", "0", "1-3", "2m", "1G", "true", "", "job.yml", "A=1", "<<"]
)
trees = st.recursive(words | st.none(), lambda it: st.lists(it) | st.dictionaries(words, it), max_leaves=5)


@settings(seeded, max_examples=200)
@given(st.dictionaries(words, trees, max_size=2), st.text("[]{}:-?&*!|>'\"#%, \n\ta", max_size=6))
def test_any_file_gives_a_valid_job_or_a_refusal(desk, tree, noise):
    with contextlib.suppress(BadInput):
        assert desk.read("job.yml", yaml.safe_dump({"command": "x", **tree}) + noise).job.steps


def test_the_schema_and_the_manual_have_the_readers_keys():
    def spellings(keys):
        keys = {*keys, *(other for other, key in SPELLINGS.items() if key in keys)}
        return keys | {key.replace("_", "-") for key in keys}

    assert SCHEMA["properties"].keys() == spellings({*JOB_KEYS, *STEP_KEYS, "steps"})
    assert SCHEMA["$defs"]["step"]["properties"].keys() == spellings({*STEP_KEYS, "after"})
    manual = (DOCS / "job-files.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []


VALUES = [
    "0",
    "2",
    "-1",
    "'2'",
    "yes",
    "90s",
    "1h30m",
    "4G",
    "1-9:2%3",
    "A=1",
    "[]",
    "[1, 2]",
    "{A: 1}",
    "[[]]",
    "~",
]


@pytest.mark.parametrize("key", KEYS)
def test_the_schema_and_the_reader_accept_the_same_values(desk, key):
    for name in ("0", "1", "2", "-1", "yes", "90s", "1h30m", "4G", "1-9:2%3", "A=1"):
        (desk.folder / name).mkdir()
    validator = jsonschema.Draft202012Validator(SCHEMA)
    others = {"command": "x", "checkpoint": "c"} | ({"inputs": "4G"} if key == "files_per_task" else {})
    base = "".join(f"{other}: {value}\n" for other, value in others.items() if other != key)

    def is_read(content):
        with contextlib.suppress(BadInput):
            return bool(desk.read("job.yml", content))
        return False

    contents = [f"{base}{key}: {value}" for value in VALUES]
    assert [it for it in contents if is_read(it) != validator.is_valid(yaml.safe_load(it))] == []


def test_the_manuals_examples_are_read_and_fit_the_schema(desk):
    desk.touch("books/a.txt", "count.py", "merge.py")
    examples = re.findall("```yaml\n(.*?)```", (DOCS / "job-files.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        jsonschema.validate(yaml.safe_load(example), SCHEMA)
        assert desk.read("job.yml", example).job.steps


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("cpus: 4", "did you mean slots?"),
        ("outputs: [*.txt]", 'as in "*.txt"'),
        ("  slots: 2", "indent keys alike"),
        ("inputs: a.dat, b.dat", "in brackets"),
        ("inputs: data\\a.dat", "write / between folders"),
        ("inputs: $MUSTER_INDEX.dat", "set files_per_task"),
        ("inputs: $HOME/a.dat", "start it with ~"),
        ("to: $HOME/results", "$HOME is not expanded here"),
        ("to: ${SCRATCH}", "${SCRATCH} is not expanded here"),
        ("checkpoint: state.$MUSTER_INDEX", "write * in its place"),
    ],
)
def test_a_habit_from_elsewhere_is_refused_with_its_own_remedy(desk, line, remedy):
    refusal = desk.refusal("job.yml", f"command: date\n{line}\n")
    assert refusal.startswith("job.yml:2: ")
    assert remedy in refusal


def test_only_a_tasks_own_variables_are_filled_into_its_destination(desk):
    (step,) = desk.read(
        "job.yml", "command: date\nto: $MUSTER_JOB/$MUSTER_JOBS/${MUSTER_INDEX}x/$A"
    ).job.steps
    assert step.to == f"{desk.folder}/${{MUSTER_JOB}}/$$MUSTER_JOBS/${{MUSTER_INDEX}}x/$$A"
