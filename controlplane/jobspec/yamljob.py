"""The reader of Muster's own job files."""

import re

from controlplane.jobspec import yamltree
from controlplane.jobspec.assemble import Draft, assemble, single_step
from controlplane.jobspec.keys import JOB_KEYS, KEYS, STEP_KEYS, items, overlay, read_keys, spelt_alike, text
from controlplane.jobspec.reading import (
    Context,
    Fields,
    Given,
    Misread,
    Options,
    Reader,
    Reading,
    Source,
    Typed,
)
from controlplane.model.errors import BadInput
from controlplane.model.jobs import MAX_STEPS, STEP_NAME

_TOP_KEYS = {**KEYS, "steps": None}


def recognises(source: Source) -> bool:
    if source.path.suffix.lower() in (".yml", ".yaml", ".json"):
        return True
    is_other = re.match(rb"\W*?(#!|<)", source.data[:100])
    return not is_other and bool(re.search(rb"(?m)^[^\w\n]{0,8}(command|steps)\W?:", source.data))


def read(source: Source, context: Context, options: Options) -> Reading:
    if "command" in options:
        raise BadInput("a YAML job takes no arguments; submit one file at a time, and pass values with --env")
    root = yamltree.parse(source)
    top = spelt_alike(_mapping(root, "a job file", "command: echo hello"), _TOP_KEYS)
    overrides = read_keys(options, context)

    def fields(typed: Options) -> Fields:
        # What is overridden is not read, so a placeholder among the inputs need not exist.
        return read_keys({key: typed[key] for key in typed if key not in options or key == "env"}, context)

    if not (steps := top.pop("steps", None)):
        return single_step(overlay(fields(top), overrides), context, source.path.stem, root.place)
    if "command" in top:
        raise Misread(top["command"].place, "a job with steps has no command of its own; move it into a step")
    defaults = fields(top)
    drafts = {}
    for name, step in _steps(steps).items():
        own = spelt_alike(_mapping(step, f"the step {name}", "command: echo hello"), KEYS)
        after = [Given(text(item), item.place) for item in items(own.pop("after"))] if "after" in own else []
        if misplaced := next((key for key in own if key in JOB_KEYS), None):
            raise Misread(own[misplaced].place, f"{misplaced} is for the whole job; move it to the top")
        merged = overlay(overlay(defaults, fields(own)), overrides)
        drafts[name] = Draft({key: merged[key] for key in merged if key in STEP_KEYS}, step.place, after)
    of_job = {key: given for key, given in (defaults | overrides).items() if key in JOB_KEYS}
    return assemble(of_job, drafts, context, source.path.stem)


def _steps(typed: Typed) -> dict[str, Typed]:
    steps = _mapping(typed, "steps", "prepare: {command: make}")
    if len(steps) > MAX_STEPS:
        raise Misread(typed.place, f"a job may have {MAX_STEPS} steps, not {len(steps)}; use an array")
    for name, step in steps.items():
        if not re.search(STEP_NAME, name):
            fault = f"{name[:80]!r} cannot be a step's name; use up to 64 of A-Z, a-z, 0-9, '_' and '-'"
            raise Misread(step.place, fault)
    return steps


def _mapping(typed: Typed, what: str, example: str) -> dict[str, Typed]:
    if not isinstance(typed.value, dict) or not typed.value:
        raise Misread(typed.place, f"{what} must be a mapping that is not empty; write it as in `{example}`")
    return typed.value


reader = Reader(recognises, read)
