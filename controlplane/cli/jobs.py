"""Looking at jobs, and acting on them."""

import math
import shlex
import sys
import time
from collections.abc import Sequence

import click

from controlplane.cli.completion import complete_job
from controlplane.cli.following import print_logs, report_end, report_own_logs, report_results, with_reason
from controlplane.cli.output import clock, json_option, notice, print_json, print_table, printable
from controlplane.client import Client
from controlplane.model.errors import MusterError
from controlplane.model.records import State
from controlplane.model.units import format_duration, format_size, parse_duration
from controlplane.model.views import AttemptView, JobView, StepView, TaskView

SHOWN_TASKS = 20
CANCEL_WAIT = 15.0


def job_id(typed: str) -> int:
    if not (typed.isascii() and typed.strip().isdigit() and len(typed) < 18):
        raise click.BadParameter(f"{typed[:80]!r} is not a job's number; `muster queue --all` lists them")
    return int(typed)


job_argument = click.argument("job", type=job_id, shell_complete=complete_job)
jobs_argument = click.argument("jobs", nargs=-1, required=True, type=job_id, shell_complete=complete_job)


@click.command()
@jobs_argument
@click.option("--timeout", metavar="DURATION", help="Give up after this long. The jobs run on.")
def wait(jobs: Sequence[int], timeout: str | None) -> None:
    """Wait for jobs to end. Exits with 0 if all succeeded."""
    client, states = Client(), set()
    end = time.monotonic() + (parse_duration(timeout) if timeout else math.inf)
    for job in jobs[1:]:
        client.show(job, tasks=0)  # a mistyped one is refused now, and not hours later
    for job in jobs:
        view = client.wait(job, end - time.monotonic(), tasks=1000)
        if not view.state.final:
            raise MusterError(f"job {job} is still {view.state} after {timeout}")
        report_end(view)
        report_results(view)
        if view.state is State.FAILED and view.started_at and view.steps:
            notice(f"`muster logs {job}` has its output, and `muster show {job}` its story")
        states.add(view.state)
    sys.exit(states != {State.SUCCEEDED})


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
    """Print a job's output. Its stderr goes to stderr."""
    client = Client()
    report_own_logs(view := client.show(job, tasks=1))
    interleaved = follow and not task and sum(view.counts.values()) > 1
    print_logs(client.logs(job, task, follow, all_attempts), whole_lines=interleaved)


@click.command()
@job_argument
def why(job: int) -> None:
    """Say what a job waits for."""
    click.echo(printable(Client().why(job)))


@click.command()
@jobs_argument
def cancel(jobs: Sequence[int]) -> None:
    """Cancel jobs. Waits briefly for their processes to be gone."""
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
    """Run a finished job's unsuccessful tasks again.

    A task whose results could not be delivered is not run again: they are delivered now.
    """
    client = Client()
    client.retry(job)
    if (view := client.show(job, tasks=0)).state is State.FAILED and not view.started_at:
        raise MusterError(f"job {job} still cannot start: {view.reason}")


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
        ("state", with_reason(_state(job), job.reason)),
        ("tasks", _counts(job)),
        ("needs", job.needs + (f", for at most {format_duration(job.time)}" if job.time else "")),
        ("submitted", f"{clock(job.submitted_at)}, for the {job.dispatcher} dispatcher"),
        ("finished", clock(job.finished_at)),
    ]
    for step in job.steps or ():
        first, *rest = _command_lines(step)
        facts += [(f"step {step.name}", first), *(("", line) for line in rest)]
        facts.append(("  results", step.results or ""))
        facts.append(("  output", " and ".join(step.own_logs or ())))
    return [
        f"Job {job.id}, {job.name}, of {job.owner}",
        *(f"  {label:<13} {text}" for label, text in facts if text),
    ]


def _command_lines(step: StepView) -> list[str]:
    if step.is_script:
        return ["a script" + (f", given {shlex.join(step.command)}" if step.command else "")]
    if step.command[1:2] == ("-c",) and len(step.command) == 3 and "\n" in step.command[2]:
        return step.command[2].splitlines()
    return [shlex.join(step.command)]


def _story(task: TaskView) -> list[str]:
    told = task.attempts and task.reason in (task.attempts[-1].detail, task.attempts[-1].outcome)
    lines = [f"{task.name}: {with_reason(task.state, '' if told else task.reason)}"]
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
