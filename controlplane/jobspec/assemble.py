"""Puts values that have been read together into a Job, and checks that they fit one another.

Besides the keys of a job file, a reader may give any field of a Step under its own name, and `split`: each
task's share of `inputs`, as Parts.
"""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from controlplane.jobspec.environment import inherited
from controlplane.jobspec.inputs import check_together
from controlplane.jobspec.keys import JOB_KEYS, MAX_NAME
from controlplane.jobspec.paths import check_writable
from controlplane.jobspec.reading import Context, Fields, Given, Misread, Reading, at, sendable
from controlplane.model.errors import BadInput, suggest
from controlplane.model.jobs import (
    MAX_JOB_BYTES,
    MAX_PARTS,
    MAX_SCRIPT,
    MAX_TASK_INPUTS,
    MAX_TASKS,
    Input,
    Job,
    Part,
    Step,
)
from controlplane.model.units import format_size

_STAGING_KEYS = ("inputs", "common_inputs", "outputs", "to")


class Draft(NamedTuple):
    """A step, before it is checked."""

    fields: Fields
    place: str
    after: Sequence[Given] = ()


def single_step(fields: Fields, context: Context, name: str, place: str) -> Reading:
    of_job = {key: given for key, given in fields.items() if key in JOB_KEYS}
    of_step = {key: given for key, given in fields.items() if key not in JOB_KEYS}
    return assemble(of_job, {"main": Draft(of_step, place)}, context, name)


def assemble(fields: Fields, drafts: Mapping[str, Draft], context: Context, name: str) -> Reading:
    """`name` is for a job that gives none."""
    values = {key: given.value for key, given in fields.items()}
    values.setdefault("name", name[:MAX_NAME] or "job")
    stages = any(key in draft.fields for draft in drafts.values() for key in _STAGING_KEYS)
    in_place = context.site.in_place and context.site.shares(context.folder) and not stages
    steps = tuple(_step(step, drafts[step], context, in_place) for step in _in_order(drafts))
    notices: list[str] = []
    env = {} if values.pop("clean_env", False) else inherited(context.env, notices)
    with at("the current folder"):
        folder = sendable(str(context.folder))
    job = Job(
        folder=folder, steps=steps, env=env, umask=context.umask, deliver_logs=not context.attended, **values
    )
    if (tasks := sum(step.size for step in steps)) > MAX_TASKS:
        raise BadInput(f"a job may have {MAX_TASKS} tasks, not {tasks}; submit it in pieces")
    if len(msgspec.json.encode(job)) > MAX_JOB_BYTES:
        raise BadInput(
            f"describing this job takes more than {format_size(MAX_JOB_BYTES)}; submit it in pieces"
        )
    return Reading(job, notices)


def _in_order(drafts: Mapping[str, Draft]) -> list[str]:
    for draft in drafts.values():
        for name, place in draft.after:
            if name not in drafts:
                raise Misread(place, f"there is no step {name[:80]!r}; {suggest(name[:80], drafts)}")
    graph = {name: [given.value for given in draft.after] for name, draft in drafts.items()}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1][::-1]
        place = next(given.place for given in drafts[cycle[0]].after if given.value == cycle[1])
        raise Misread(place, f"the steps form a cycle ({' after '.join(cycle)}); remove one link") from None


def _step(name: str, draft: Draft, context: Context, in_place: bool) -> Step:
    fields = ({"in_place": Given(context.folder, draft.place)} if in_place else {}) | draft.fields
    values = {key: given.value for key, given in fields.items()}
    if not values.get("command") and not values.get("script"):
        raise Misread(draft.place, f"the step {name} has no command; add one")
    if len(values.get("script", "")) > MAX_SCRIPT:
        raise Misread(draft.place, f"a script may have {format_size(MAX_SCRIPT)}; keep its data in a file")
    for key in ("checkpoint_gap", "checkpoint_settle"):
        if key in values and not values.get("checkpoint"):
            raise Misread(fields[key].place, f"{key} needs a checkpoint; name the files to watch")
    if values.get("ranks", 1) > values.setdefault("slots", values.get("ranks", 1)):
        raise Misread(fields["ranks"].place, f"each rank needs a slot; give at least {values['ranks']} slots")
    if folder := values.get("in_place"):
        _check_in_place(folder, fields, context)
        values["in_place"] = str(folder)
    if "array" in values:
        values["array"], values["throttle"] = values["array"]
    _share_out(values, fields)
    step = Step(name=name, after=tuple(dict.fromkeys(given.value for given in draft.after)), **values)
    if not step.in_place:
        _check_staged(step, fields, context)
    return step


def _check_in_place(folder: Path, fields: Fields, context: Context) -> None:
    for key in ("outputs", "to"):
        if key in fields:
            raise Misread(fields[key].place, f"in place, files stay where they are made; leave out {key}")
    site = context.site
    if site.shared and not (site.shares(folder) or site.shares(folder.resolve())):
        remedy = f"work under {' or '.join(site.shared)}"
        raise Misread(
            fields["in_place"].place, f"the job would run in {folder}, which is not shared; {remedy}"
        )


def _share_out(values: dict[str, Any], fields: Fields) -> None:
    """Replace the keys that name inputs with the Step's `inputs` and `parts`."""
    own: dict[Input, str] = values.pop("inputs", {})
    common: dict[Input, str] = values.pop("common_inputs", {})
    parts: list[Part] = values.pop("split", [])
    places = own | common
    if each := values.pop("files_per_task", None):
        if not (files := [item for item in own if item not in common]):
            raise Misread(fields["files_per_task"].place, "there are no inputs to split; name some in inputs")
        parts = [Part(tuple(files[start : start + each])) for start in range(0, len(files), each)]
    if parts and "array" in values:
        raise Misread(fields["array"].place, "a step is either an array or split over its inputs; choose one")
    if len(parts) > MAX_PARTS:
        fault = f"inputs may be split into {MAX_PARTS} tasks, not {len(parts)}; give each task more files"
        raise Misread(fields["inputs"].place, fault)
    values["parts"], values["inputs"] = tuple(parts), tuple(common if parts else places)

    # Checking every part against all common inputs would be quadratic; few can share a first name with it.
    by_top: dict[str, list[Given]] = {}
    for item in values["inputs"]:
        by_top.setdefault(_top(item), []).append(Given(item, places[item]))
    in_place = bool(values.get("in_place"))
    if (
        most := len(values["inputs"]) + max((len(part.inputs) for part in parts), default=0)
    ) > MAX_TASK_INPUTS:
        fault = f"a task may have {MAX_TASK_INPUTS} inputs, not {most}; name their folder, or split them"
        raise Misread(next(iter(places.values())), fault)
    check_together([given for alike in by_top.values() for given in alike], in_place)
    for part in parts:
        rivals = [given for top in {_top(item) for item in part.inputs} for given in by_top.get(top, ())]
        check_together([*rivals, *(Given(item, places[item]) for item in part.inputs)], in_place)


def _top(item: Input) -> str:
    return item.name.partition("/")[0]


def _check_staged(step: Step, fields: Fields, context: Context) -> None:
    all_placed = step.outputs is not None and all(output.to for output in step.outputs)
    # `muster run -- hostname` is typed in any folder, and leaves nothing there.
    expects_files = step.outputs or not context.attended
    if expects_files and not step.to and not (all_placed and step.stdout and step.stderr):
        check_writable(context.folder, "give --to, or submit from another folder")
    program = "" if step.script else step.command[0]
    if program.startswith("./") and not step.after:
        wanted = program.removeprefix("./").partition("/")[0]
        if wanted not in (".", "..", "", *map(_top, step.task_inputs(0))):
            fault = f"a task's fresh directory has no {program}; make {wanted} an input, or run in place"
            raise Misread(fields["command"].place, fault)
