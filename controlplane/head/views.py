"""From records to what a caller is shown."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import UNSET

from controlplane.dispatch.delivery import destination
from controlplane.dispatch.orders import fill, stored_variables
from controlplane.head.head import Head
from controlplane.head.store import Store
from controlplane.model.jobs import Job
from controlplane.model.nodes import Node
from controlplane.model.records import Attempt, JobRecord, State, TaskRecord
from controlplane.model.views import AttemptView, JobView, NodeView, StepView, TaskView


def job_view(job: JobRecord, private: bool) -> JobView:
    return JobView(
        id=job.id,
        name=job.name,
        owner=job.owner.name,
        state=job.state,
        dispatcher=job.dispatcher,
        priority=job.priority,
        needs=job.needs,
        time=max((step.time for step in job.steps.values() if step.time), default=None),
        submitted_at=job.submitted_at,
        started_at=job.started_at,
        finished_at=job.finished_at,
        counts={state: job.count(state) for state in State},
        stalled=sum(step.stalled for step in job.steps.values()),
        reason=job.reason if private else "",
        tasks_with_notes=job.notes,
        held=bool(job.hold and job.count(State.WAITING)),
    )


def job_in_full(store: Store, job: JobRecord, private: bool, limit: int) -> JobView:
    """Of more tasks than the limit, those that did not succeed come first."""
    spec, view = store.spec(job.id), job_view(job, private)
    view.steps = [_step_view(job, spec, name) for name in job.steps] if private else []
    tasks = _tasks(store, job, spec, private, limit)
    if sum(view.counts.values()) > limit:
        first = [_task_view(task, spec, private) for task in store.unsuccessful_tasks(job.id, limit)]
        shown = {task.name for task in first}
        view.tasks = first + list(
            islice((task for task in tasks if task.name not in shown), limit - len(first))
        )
    else:
        view.tasks = list(tasks)
    return view


def node_view(head: Head, node: Node, info: bool) -> NodeView:
    obstacle = head.roster.obstacle(node, now := head.now().wall)
    busy = head.scheduler.floor.used[node.name].slots
    return NodeView(
        name=node.name,
        host=node.profile.host,
        port=node.profile.port,
        state=node.state,
        slots=node.profile.slots,
        busy=busy,
        idle=not (busy or any(each.occupies(node.name) for each in head.dispatchers.values())),
        image=node.profile.facts.image,
        available=obstacle is None,
        obstacle=obstacle,
        trouble=node.trouble,
        engine=node.engine,
        has_nanny=node.profile.has_nanny,
        drains=list(node.drains.values()),
        blacklisted=node.ban is not None,
        labels=node.profile.labels,
        comment=node.profile.comment,
        hours=node.profile.hours,
        in_hours=head.roster.window(node, now)[0] <= now,
        seen_at=node.seen_at,
        facts=node.profile.facts if info else UNSET,
    )


def _step_view(job: JobRecord, spec: Job, name: str) -> StepView:
    step = spec.step(name)
    index = str(step.index(0)) if step.size == 1 else "*"
    values = {"MUSTER_JOB": str(job.id), "MUSTER_TASK": f"{name}.{index}", "MUSTER_INDEX": index}

    def shown(templates: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(fill(template, values) for template in templates if template))

    usual = destination(spec, step)
    folders = shown([output.to or usual for output in step.outputs or ()] or [usual])
    view = StepView(name, step.command, step.in_place or ", ".join(folders), is_script=bool(step.script))
    if step.in_place and step.script:
        view.own_logs = shown([step.stdout, step.stderr])
    return view


def _tasks(store: Store, job: JobRecord, spec: Job, private: bool, limit: int) -> Iterator[TaskView]:
    for step in spec.steps:
        record, opened = job.steps[step.name], list(store.tasks(job.id, step.name, limit))
        yield from (_task_view(task, spec, private) for task in opened)
        for position in range(max(record.opened, len(opened)), record.size):
            yield TaskView(step.task_name(position), record.verdict or State.WAITING, reason=record.reason)


def _task_view(task: TaskRecord, spec: Job, private: bool) -> TaskView:
    attempts = [
        _attempt_view(attempt, private) for attempt in task.attempts if attempt.nodes or attempt.ending
    ]
    step = spec.step(task.step)
    view = TaskView(step.task_name(task.position), task.state, attempts)
    if private:
        view.reason, view.notes = task.reason, task.notes
        if task.attempts and task.state.final and not task.undelivered:
            view.results = step.in_place or fill(destination(spec, step), stored_variables(step, task))
    return view


def _attempt_view(attempt: Attempt, private: bool) -> AttemptView:
    ending = attempt.ending
    return AttemptView(
        node=attempt.nodes[0] if attempt.nodes else None,
        nodes=attempt.nodes,
        started_at=attempt.started_at,
        finished_at=attempt.finished_at,
        outcome=ending.outcome if ending else None,
        exit_code=ending.exit_code if ending else None,
        cpu_time=ending.cpu_time if ending else None,
        peak_memory=ending.peak_memory if ending else None,
        stalled=attempt.stalled,
        resumed_from=attempt.resumed_from,
        checkpointed_at=attempt.saved_at,
        detail=(ending.detail if ending else attempt.warning) if private else "",
    )
