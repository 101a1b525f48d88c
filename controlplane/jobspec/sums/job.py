"""Makes a Job of a SUMS `<job>`: one step, whose tasks run the csh command."""

import os
import re

from controlplane.jobspec.assemble import single_step
from controlplane.jobspec.inputs import local_input
from controlplane.jobspec.keys import flag, job_name, read_keys, seconds, size, whole
from controlplane.jobspec.paths import absolute, inside_task
from controlplane.jobspec.reading import Context, Fields, Given, Misread, Options, Reader, Reading, Source, at
from controlplane.jobspec.shell import SIDE_FOLDER, write_file
from controlplane.jobspec.sums import files, urls, xmltree
from controlplane.jobspec.sums.language import descendants, needed, normalise, only
from controlplane.jobspec.sums.xmltree import Element
from controlplane.model.errors import BadInput
from controlplane.model.jobs import DISCARD, MAX_TASKS, Input, Output, Span, literal

_OF_TASK = {
    "JOBID": "${MUSTER_JOB}_${MUSTER_INDEX}",
    "JOBINDEX": "${MUSTER_INDEX}",
    "REQUESTID": "${MUSTER_JOB}",
}
_OF_PART = {"FILEBASENAME": "${FILEBASENAME}", "INPUTFILECOUNT": "${INPUTFILECOUNT}"}
_OF_NO_PART = {"FILEBASENAME": files.NO_NAME, "INPUTFILECOUNT": "0"}

# SUMS gives absolute paths, which only the node knows, and a list whose name ends in .list.
_PROLOGUE = f"""#!/bin/sh
set -e
sched={SIDE_FOLDER}/sched$JOBID
export SCRATCH="$PWD" FILELIST="$sched.list"
number=0
while [ "$number" -lt "$INPUTFILECOUNT" ]; do
    eval "file=\\$SCRATCH/\\$MUSTER_INPUT_$number"
    export "INPUTFILE$number=$file"
    printf '%s\\n' "$file"
    number=$((number + 1))
done > "$FILELIST"
"""


def recognises(source: Source) -> bool:
    return source.path.suffix.lower() == ".xml" or bool(re.match(rb"[^\w#]*<[?!j]", source.data[:1000]))


def read(source: Source, context: Context, options: Options) -> Reading:
    notices: list[str] = []
    job = xmltree.parse(source, context.entities, notices)
    normalise(job, notices)
    overrides = read_keys(options, context)
    for key in ("command", "in_place"):
        if key in overrides and overrides[key].value:
            raise Misread(overrides[key].place, "a SUMS job runs its own command in $SCRATCH; leave this out")
    with at(job.place):
        fields = _work(job, context, overrides, notices) | _resources(job, notices)
        dry_run = flag(job.attributes.get("simulateSubmission", "false"))
    reading = single_step(fields | overrides, context, source.path.stem, job.place)
    if dry_run:
        notices.append('simulateSubmission="true", so nothing is submitted')
    return Reading(reading.job, notices + reading.notices, dry_run)


def _work(job: Element, context: Context, overrides: Fields, notices: list[str]) -> Fields:
    """What runs, and on what. This takes from `overrides` those that it has dealt with."""
    if given := overrides.pop("inputs", None):
        inputs = [files.File(item, place) for item, place in given.value.items()]
    else:
        inputs = files.input_files(job, context, notices)
    values: dict[str, object] = {"in_place": None, "script": _script(job, inputs)}
    if inputs:
        most = overrides.pop("files_per_task", Given(None, "")).value
        parts = [files.as_part(share) for share in files.share_out(inputs, job, most, notices)]
        values |= {"split": parts, "inputs": {item: job.place for part in parts for item in part.inputs}}
        values["variables"] = _variables(job, context, len(parts))
    else:
        tasks = whole(job.attributes.get("nProcesses", "1"), high=MAX_TASKS)
        values["array"] = (Span(0, tasks - 1, 1),), None
        values["variables"] = _variables(job, context, tasks) | _OF_NO_PART
    if "name" in job.attributes:
        values["name"] = job_name(job.attributes["name"])

    of_task = _OF_TASK | (_OF_PART if inputs else _OF_NO_PART)
    if "outputs" not in overrides:
        values["outputs"] = _outputs(job, context, of_task, "to" in overrides)
    for stream in ("stdout", "stderr"):
        if element := only(job, stream):
            with at(element.place):
                values[stream] = _log(element, context, of_task)
    values["stdin"], stdin_file = _stdin(job, context, of_task, notices)
    added = overrides.pop("common_inputs", Given({}, "")).value
    values["common_inputs"] = files.sandbox(job, context) | stdin_file | added
    return {key: Given(value, job.place) for key, value in values.items()}


def _variables(job: Element, context: Context, tasks: int) -> dict[str, str]:
    return _OF_TASK | {
        "SUBMITTINGDIRECTORY": literal(str(context.folder)),
        "SUBMITTINGNODE": literal(os.uname().nodename),
        "SUBMITATTEMPT": "${MUSTER_ATTEMPT}",
        "SUMS_name": literal(job.attributes.get("name", "null")),
        "SUMS_nProcesses": str(tasks),
        "EVENTS_START": "-1",  # whole files
        "EVENTS_STOP": "-1",
    }


def _stdin(
    job: Element, context: Context, of_task: dict[str, str], notices: list[str]
) -> tuple[str | None, dict[Input, str]]:
    """Where a task finds it, and the file to send along if every task has the same."""
    if not (element := only(job, "stdin")):
        return None, {}
    with at(element.place):
        path, varying = urls.expand(urls.local_path(url := needed(element, "URL")), context, of_task)
        if varying:
            notices.append(f"{element.place}: each task's stdin is opened on its node, which must see it")
            return urls.locate(url, context, of_task)[1], {}
        if path == DISCARD:
            return None, {}
        file = local_input(absolute(context.folder, path), f"{files.FOLDER}/.stdin")
        return file.name, {file: element.place}


def _script(job: Element, inputs: list[files.File]) -> str:
    command = only(job, "command")
    if not command or not command.text.strip():
        raise BadInput("the job has no command; add <command>...</command>")
    script = _PROLOGUE + write_file('"$sched.csh"', command.text)
    if "FILELIST_ALL" in command.text:
        paths = "".join(f"{file.input.path or file.input.copies[0].path}\n" for file in inputs)
        script += 'export FILELIST_ALL="$sched.all.list"\n' + write_file('"$FILELIST_ALL"', paths)
    return script + 'exec /bin/csh "$sched.csh"\n'


def _outputs(job: Element, context: Context, of_task: dict[str, str], redirected: bool) -> tuple[Output, ...]:
    found = []
    for element in descendants(job, "output"):
        with at(element.place):
            to = None if redirected else urls.destination(needed(element, "toURL"), context, of_task)
            written = re.sub(r"^\$(SCRATCH|\{SCRATCH\})/", "", needed(element, "fromScratch"))
            pattern = inside_task(urls.expand(written, context, of_task).template)
            # csh's `*.{log,root}`
            braces = re.fullmatch(r"(.*)\{([^{}]*,[^{}]*)\}(.*)", pattern)
            patterns = (
                [braces[1] + word + braces[3] for word in braces[2].split(",")] if braces else [pattern]
            )
            found += [(inside_task(pattern), to) for pattern in patterns]
    # SUMS only logs a pattern that matches nothing, so files list wildcards for whatever might be made.
    return tuple(
        Output(pattern, to, optional=len(found) > 1 and bool(set(pattern) & set("*?[")))
        for pattern, to in found
    )


def _log(element: Element, context: Context, of_task: dict[str, str]) -> str:
    if flag(element.attributes.get("discard", "false")) or urls.local_path(needed(element, "URL")) == DISCARD:
        return DISCARD
    path = urls.destination(element.attributes["URL"], context, of_task)
    if path.endswith("/"):
        raise BadInput(f"<{element.tag}> needs a file, not a folder; end its URL with $JOBID.log")
    return path


def _resources(job: Element, notices: list[str]) -> Fields:
    def amount(unit: str, attribute: str, *tags: str) -> Given | None:
        element = only(job, "ResourceUsage", *tags)
        text = element.text.strip() if element else job.attributes.get(attribute)
        place = (element or job).place
        if text and not re.fullmatch(r"[0-9]{1,8}(\.[0-9]{1,9})?", text):
            raise Misread(place, f"{tags[-1]} is {text[:80]!r}; give a number of {unit}")
        if not text or not float(text):
            return None
        notices.append(f"{place}: {tags[-1]} is taken as {text} {unit}")
        return Given(text, place)

    fields = {}
    # Muster's `memory` is also a limit, which a minimum is not.
    if least := amount("MB", "minMemory", "Memory", "MinMemory"):
        fields["require"] = Given((f"memory>={least.value}M",), least.place)
    if most := amount("MB", "maxMemory", "Memory", "MaxMemory"):
        fields["memory"] = Given(size(f"{most.value}M"), most.place)
    if time := amount("hours", "", "Times", "MaxWallTime"):
        fields["time"] = Given(seconds(f"{time.value}h"), time.place)
    return fields


reader = Reader(recognises, read, takes_entities=True)
