"""From a task and its place to what its node is told."""

from string import Template

from controlplane.model.epochs import seal
from controlplane.model.jobs import DISCARD, Input, Step
from controlplane.model.orders import Order, Wanted
from controlplane.model.records import TaskRecord
from controlplane.model.settings import HeadSettings
from controlplane.scheduler.work import LiveTask


def variables(task: LiveTask, rank: int = 0) -> dict[str, str]:
    return stored_variables(task.step.spec, task.record, rank)


def stored_variables(step: Step, task: TaskRecord, rank: int = 0) -> dict[str, str]:
    position, nodes = task.position, task.attempts[-1].nodes
    return step.part(position).variables | {
        "MUSTER_JOB": str(task.job),
        "MUSTER_TASK": step.task_name(position),
        "MUSTER_INDEX": str(step.index(position)),
        "MUSTER_ATTEMPT": str(len(task.attempts)),
        "MUSTER_NODE": nodes[rank] if nodes else "",
        "MUSTER_NODES": ",".join(nodes),
        "MUSTER_SLOTS": str(step.slots),
    }


def fill(template: str, values: dict[str, str]) -> str:
    return Template(template).safe_substitute(values)


def order(task: LiveTask, settings: HeadSettings, rank: int = 0, secret: str = "") -> Order:
    job, step, attempt = task.job.spec, task.step.spec, task.attempt
    values, inputs = variables(task, rank), step.task_inputs(task.record.position)
    # MPI ranks share the slots as threads. On one node the program may use them either way.
    ranks = step.ranks or step.slots
    threads = step.slots // ranks if step.ranks or step.nodes > 1 else step.slots
    env = job.env | {
        "OMP_NUM_THREADS": str(threads),
        "CUDA_VISIBLE_DEVICES": ",".join(attempt.gpus.get(values["MUSTER_NODE"], ())),
    }
    env |= {name: fill(template, values) for name, template in step.variables.items()} | step.env | values
    env |= {f"MUSTER_INPUT_{number}": _as_argument(item, step.in_place) for number, item in enumerate(inputs)}

    def stream(template: str | None) -> str | None:
        """Outside a shared folder a log goes to the head first, and is delivered with the results."""
        return fill(template, values) if template and (step.in_place or template == DISCARD) else None

    outputs = [Wanted(fill(output.pattern, values), output.optional) for output in step.outputs or ()]
    return Order(
        attempt=attempt.id,
        user=task.job.record.owner,
        nodes=attempt.nodes,
        rank=rank,
        submitted_at=task.job.record.submitted_at,
        job_name=job.name,
        folder=job.folder,
        alone=len(job.steps) == task.step.record.size == 1,
        seal=seal(secret, attempt.id, task.job.record.owner, job.folder, attempt.nodes),
        command=step.command,
        script=step.script,
        env=env,
        umask=job.umask,
        in_place=step.in_place,
        inputs=inputs,
        listed=len(inputs) - len(step.inputs) if step.parts else len(inputs),
        has_upstream=bool(step.after) and not step.in_place,
        outputs=None if step.outputs is None else tuple(outputs),
        stdin=step.stdin and fill(step.stdin, values),
        stdout=stream(step.stdout),
        stderr=stream(step.stderr),
        one_stream=step.stdout is not None and step.stdout == step.stderr,
        append=len(task.record.attempts) > 1,
        slots=step.slots,
        ranks=ranks,
        memory=step.memory,
        restartable=attempt.restartable,
        kill_grace=settings.kill_grace,
        stall_notice=settings.stall_notice,
        stall_after=step.stall_after,
        checkpoint=step.checkpoint,
        checkpoint_gap=step.checkpoint_gap,
        checkpoint_settle=step.checkpoint_settle,
    )


def _as_argument(item: Input, in_place: str | None) -> str:
    if in_place:
        return item.path or item.copies[0].path
    return f"./{item.name}" if item.name.startswith("-") else item.name
