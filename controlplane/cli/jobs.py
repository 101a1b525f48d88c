"""Looking at jobs, and acting on them."""

import shlex
import sys
import time
from collections.abc import Sequence

import click

from controlplane.cli.completion import complete_job
from controlplane.cli.following import print_logs, report_end
from controlplane.cli.output import clock, json_option, notice, print_json, print_table, printable
from controlplane.client import Client
from controlplane.model.errors import MusterError
from controlplane.model.records import State
from controlplane.model.units import format_duration, format_size, parse_duration
from controlplane.model.views import AttemptView, JobView, TaskView

SHOWN_TASKS = 20
CANCEL_WAIT = 15.0
_JOB_ID = click.IntRange(0, 10**17)
job_argument = click.argument("job", type=_JOB_ID, shell_complete=complete_job)


@click.command()
@job_argument
@click.option("--timeout", metavar="DURATION", help="Give up after this long.")
def wait(job: int, timeout: str | None) -> None:
    """Wait for a job to end. Exits with 0 if it succeeded."""
    view = Client().wait(job, parse_duration(timeout) if timeout else None, tasks=1000)
    if not view.state.final:
        raise MusterError(f"job {job} is still {view.state} after {timeout}")
    report_end(view)
    sys.exit(view.state is not State.SUCCEEDED)


@click.command()
@job_argument
@click.option("--all", "everything", is_flag=True, help=f"Every task, and not the first {SHOWN_TASKS}.")
@json_option
def show(job: int, everything: bool, as_json: bool) -> None:
    """Tell a job's story, attempt by attempt."""
    view = Client().show(job, None if everything or as_json else SHOWN_TASKS)
    tasks = view.tasks or []
    if as_json:
        print_json(view)
    else:
        lines = [*_summary(view), "", *(line for task in tasks for line in _story(task))]
        click.echo("\n".join(map(printable, lines)))
    if more := sum(view.counts.values()) - len(tasks):
        notice(f"{more:,} more tasks are not listed" + ("" if everything or as_json else "; add --all"))


@click.command()
@click.option("--all", "finished", is_flag=True, help="With the jobs that have ended.")
@json_option
def queue(finished: bool, as_json: bool) -> None:
    """List the jobs that wait or run."""
    jobs = Client().queue(finished)
    if as_json:
        print_json(jobs)
        return
    rows = [
        (job.id, job.name, job.owner, _state(job), _counts(job), job.needs, _elapsed(job)) for job in jobs
    ]
    print_table(["job", "name", "owner", "state", "tasks", "needs", "time"], rows)


@click.command()
@job_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@click.option("--task", metavar="NAME", help="Of this task alone, such as main.3.")
@click.option("--all-attempts", is_flag=True, help="With the attempts that were replaced.")
def logs(job: int, follow: bool, task: str | None, all_attempts: bool) -> None:
    """Print a job's output: stdout to stdout, and stderr to stderr."""
    client = Client()
    interleaved = follow and not task and sum(client.show(job, tasks=0).counts.values()) > 1
    print_logs(client.logs(job, task, follow, all_attempts), whole_lines=interleaved)


@click.command()
@job_argument
def why(job: int) -> None:
    """Say what a job waits for."""
    click.echo(printable(Client().why(job)))


@click.command()
@click.argument("jobs", nargs=-1, required=True, type=_JOB_ID, shell_complete=complete_job)
def cancel(jobs: Sequence[int]) -> None:
    """Cancel jobs, and wait briefly for their processes to be gone."""
    client = Client()
    for job in jobs:
        client.cancel(job)
    end = time.monotonic() + CANCEL_WAIT
    for job in jobs:
        state = client.wait(job, end - time.monotonic(), tasks=0).state
        if state is not State.CANCELLED:
            notice(
                f"job {job} "
                + (f"had already {state}" if state.final else "is cancelled, and its tasks are still ending")
            )


@click.command()
@job_argument
def retry(job: int) -> None:
    """Deliver a finished job's kept results, and run its other failed tasks again."""
    Client().retry(job)


@click.command()
@job_argument
@click.argument("duration")
def extend(job: int, duration: str) -> None:
    """Add to a job's time limit (admins)."""
    Client().extend(job, parse_duration(duration))


def _state(job: JobView) -> str:
    if job.held:
        return f"{job.state}, held"
    return f"{job.state}, {job.stalled} stalled" if job.stalled else job.state


def _counts(job: JobView) -> str:
    return ", ".join(f"{count} {state}" for state, count in job.counts.items() if count)


def _elapsed(job: JobView) -> str:
    elapsed = (
        format_duration(max(0, (job.finished_at or time.time()) - job.started_at)) if job.started_at else "-"
    )
    return f"{elapsed} of {format_duration(job.time)}" if job.time else elapsed


def _summary(job: JobView) -> list[str]:
    facts = [
        ("state", _state(job) + (f": {job.reason}" if job.reason else "")),
        ("tasks", _counts(job)),
        ("needs", job.needs + (f", for at most {format_duration(job.time)}" if job.time else "")),
        ("submitted", f"{clock(job.submitted_at)}, for the {job.dispatcher} dispatcher"),
        ("finished", clock(job.finished_at)),
    ]
    for step in job.steps or ():
        is_script = step.command[1:2] == ("-c",) and len(step.command) == 3 and "\n" in step.command[2]
        first, *rest = step.command[2].splitlines() if is_script else [shlex.join(step.command) or "a script"]
        facts += [(f"step {step.name}", first), *(("", line) for line in rest)]
        facts.append(("  results", step.results or ""))
    return [
        f"Job {job.id}, {job.name}, of {job.owner}",
        *(f"  {label:<13} {text}" for label, text in facts if text),
    ]


def _story(task: TaskView) -> list[str]:
    told = task.attempts and task.reason in (task.attempts[-1].detail, task.attempts[-1].outcome)
    lines = [f"{task.name}: {task.state}" + (f": {task.reason}" if task.reason and not told else "")]
    lines += [f"  {number}. {_attempt(attempt)}" for number, attempt in enumerate(task.attempts, 1)]
    return lines + [f"  note: {note}" for note in task.notes]


def _attempt(attempt: AttemptView) -> str:
    lasted = format_duration(max(0, (attempt.finished_at or time.time()) - attempt.started_at))
    outcome = (
        f"{attempt.outcome} after"
        if attempt.outcome
        else "stalled, running for"
        if attempt.stalled
        else "running for"
    )
    clauses = [
        f"{clock(attempt.started_at)} on {','.join(attempt.nodes) or 'no node'}",
        attempt.resumed_from and f"from checkpoint {attempt.resumed_from}",
        f"{outcome} {lasted}",
        attempt.checkpointed_at and f"last checkpoint at {clock(attempt.checkpointed_at)}",
        attempt.cpu_time is not None and f"{format_duration(attempt.cpu_time)} of CPU",
        attempt.peak_memory and f"{format_size(attempt.peak_memory)} of memory",
    ]
    return ", ".join(str(clause) for clause in clauses if clause) + (
        f": {attempt.detail}" if attempt.detail else ""
    )
