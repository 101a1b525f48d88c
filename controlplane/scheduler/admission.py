"""What a job must meet to be accepted, and the record that it starts with."""

from string import Template

from controlplane.model.errors import BadInput
from controlplane.model.jobs import MAX_TASK_INPUTS, MAX_TASKS, Job, Step
from controlplane.model.records import JobRecord, StepRecord, User
from controlplane.model.settings import HeadSettings
from controlplane.model.units import counted, format_duration, format_size
from controlplane.roster.criteria import parse_criterion


def admit(spec: Job, job_id: int, owner: User, settings: HeadSettings, now: float) -> JobRecord:
    steps: dict[str, StepRecord] = {}
    for step in spec.steps:
        if problem := _malformed(step, set(steps)) or _over_limit(step, settings):
            raise BadInput(f"step {step.name} {problem}" if len(spec.steps) > 1 else f"the job {problem}")
        for criterion in step.require:
            parse_criterion(criterion)
        steps[step.name] = StepRecord(step.size, step.time or settings.default_time or settings.max_time)
    if (size := sum(step.size for step in steps.values())) > MAX_TASKS:
        raise BadInput(f"the job has {size:,} tasks, and the limit is {MAX_TASKS:,}; split it")
    widest = max(spec.steps, key=lambda step: step.nodes * step.slots)
    dispatcher = spec.dispatcher or settings.dispatcher
    return JobRecord(job_id, owner, spec.name, dispatcher, spec.priority, describe(widest), now, steps)


def describe(step: Step) -> str:
    words = [counted(step.slots, "slot")]
    words += [format_size(step.memory)] if step.memory else []
    words += [counted(step.gpus, "GPU")] if step.gpus else []
    return ", ".join(words) + (f" on each of {step.nodes} nodes" if step.nodes > 1 else "")


def _malformed(step: Step, earlier: set[str]) -> str | None:
    """The readers say all this better, with file and line, but a client need not have used them."""
    if step.name in earlier:
        return "is defined twice"
    if unknown := set(step.after) - earlier:
        return f"comes after {min(unknown)}, which is not an earlier step"
    if not (step.command or step.script):
        return "has no command"
    if step.array and step.parts:
        return "is both an array and split into parts"
    if any(span.first > span.last for span in step.array):
        return "has an array range that runs backwards"
    if step.ranks and step.ranks > step.slots:
        return "has more ranks than slots"
    if len(step.inputs) + max((len(part.inputs) for part in step.parts), default=0) > MAX_TASK_INPUTS:
        return f"has a task with more than {MAX_TASK_INPUTS:,} inputs; give their folder instead"
    names = [item.name for item in step.all_inputs()]
    for name in [*names, *step.checkpoint, *(output.pattern for output in step.outputs or ())]:
        if not step.in_place and (name.startswith("/") or ".." in name.split("/") or not name):
            return f"names {name!r}, which is outside the task's directory"
    templates = [step.to, step.stdin, step.stdout, step.stderr, *step.variables.values()]
    templates += [text for output in step.outputs or () for text in (output.pattern, output.to)]
    return next(
        (f"has a stray $ in {text!r}" for text in templates if not Template(text or "").is_valid()), None
    )


def _over_limit(step: Step, settings: HeadSettings) -> str | None:
    if step.time and settings.max_time and step.time > settings.max_time:
        asked, allowed = format_duration(step.time), format_duration(settings.max_time)
        return f"asks for {asked}, and max_time here is {allowed}"
    if settings.user_slots and step.nodes * step.slots > settings.user_slots:
        return (
            f"asks for {step.nodes * step.slots} slots at once, and user_slots here is {settings.user_slots}"
        )
    return None
