"""Submitting jobs."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from controlplane.cli.completion import complete_path
from controlplane.cli.following import print_logs, report_end, report_results
from controlplane.cli.job_options import JobCommand, SplitAtDashes, job_options
from controlplane.cli.output import json_option, notice, print_json, print_table
from controlplane.client import Client
from controlplane.jobspec import Reading, command_job, read_job
from controlplane.jobspec.advice import advice
from controlplane.jobspec.inputs import remedy_for_missing
from controlplane.jobspec.reading import at
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.jobs import Input, Job
from controlplane.model.records import Outcome, State
from controlplane.model.views import JobView

MAX_DRY_RUN = 100_000
JOB_FILES = (".yml", ".yaml", ".xml")


@click.command(cls=JobCommand, context_settings={"allow_interspersed_args": False})
@job_options
@click.argument(
    "command", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...", shell_complete=complete_path
)
def run(command: Sequence[str], **options: Any) -> None:
    """Run a command on the cluster, show its output, and exit with its status.

    It runs in a fresh directory, so name the files that it needs. Ctrl-C cancels it.

    \b
      muster run --input fit.py --input 'data/*.csv' -- python3 fit.py
    """
    if command and command[0].lower().endswith(JOB_FILES) and not os.access(command[0], os.X_OK):
        raise BadInput(f"`run` takes a command; for a job file, use `muster submit {command[0]}`")
    client = Client()
    reading = command_job(command, _given(options), client.context(attended=True))
    job = _submit(client, reading)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print_logs(
            client.logs(job, follow=True, all_attempts=True), whole_lines=reading.job.steps[0].size > 1
        )
        view = client.wait(job, tasks=1000)
    except (KeyboardInterrupt, BrokenPipeError):
        client.cancel(job)
        notice(f"job {job} is cancelled")
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        raise MusterError(
            f"the output cannot be written ({error.strerror}); get it with `muster logs -f {job}`"
        ) from None
    report_end(view)
    report_results(view)
    sys.exit(_exit_status(view))


@click.command(cls=SplitAtDashes)
@job_options
@click.option("--entities", multiple=True, metavar="a=1,b=2", help="Fill in a SUMS template.")
@click.option("--dry-run", is_flag=True, help="Show the tasks, and submit nothing.")
@json_option
@click.argument("words", nargs=-1, metavar="FILE | -- COMMAND...", shell_complete=complete_path)
def submit(
    words: Sequence[str],
    command: Sequence[str],
    entities: Sequence[str],
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Queue a command or a job file (YAML, sbatch or SUMS), and print the job's id.

    \b
      muster submit job.yml
      muster submit --array 1-100 --input fit.py -- python3 fit.py
    """
    if not words and not command:
        raise BadInput("there is no command to run; name a job file, or put a command after --")
    client, given = Client(), _given(options)
    context = client.context(entities=_entities(entities))
    if not words:
        reading = command_job(command, given, context)
    elif not _exists(words[0]):
        remedy = remedy_for_missing(Path(words[0]), "to run it as a command, put -- before it")
        raise BadInput(f"there is no job file {words[0]!r}; {remedy}")
    else:
        arguments = [*words[1:], *command]
        reading = read_job(words[0], context, given | ({"command": arguments} if arguments else {}))
    if dry_run or reading.dry_run:
        for text in (*reading.notices, *advice(reading.job)):
            notice(text)
        _print_tasks(reading.job, as_json)
    elif as_json:
        print_json({"id": _submit(client, reading)})
    else:
        click.echo(_submit(client, reading))


def _exists(job_file: str) -> bool:
    with at("the job file"):
        return Path(job_file).exists()


def _given(options: dict[str, Any]) -> dict[str, object]:
    return {key: value for key, value in options.items() if value not in (None, False, ())}


def _entities(typed: Sequence[str]) -> dict[str, str]:
    pairs = [pair for text in typed for pair in text.split(",") if pair.strip()]
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise BadInput(f"--entities: {wrong[0]!r} is not NAME=VALUE")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in pairs)}


def _submit(client: Client, reading: Reading) -> int:
    accepted = client.submit(reading.job)
    for text in (*reading.notices, *advice(reading.job), *accepted.notices):
        notice(text)
    return accepted.id


def _exit_status(view: JobView) -> int:
    if view.state is State.SUCCEEDED:
        return 0
    last = [task.attempts[-1] for task in view.tasks or () if task.attempts]
    return next(
        (end.exit_code for end in last if end.exit_code and end.outcome in (Outcome.FAILED, Outcome.KILLED)),
        1,
    )


def _print_tasks(job: Job, as_json: bool) -> None:
    def paths(inputs: Sequence[Input]) -> list[str]:
        return [item.path or f"{item.copies[0].node}:{item.copies[0].path}" for item in inputs]

    tasks = [
        {
            "name": step.task_name(position),
            "inputs": paths(step.part(position).inputs if step.parts else step.inputs),
            "common_inputs": paths(step.inputs if step.parts else ()),
            "after": step.after,
        }
        for step in job.steps
        for position in range(min(step.size, MAX_DRY_RUN))
    ]
    if more := sum(step.size for step in job.steps) - len(tasks):
        notice(f"{more:,} more tasks are not listed")
    if as_json:
        print_json({"tasks": tasks})
    else:
        rows = [
            (task["name"], " ".join(task["after"]), " ".join([*task["inputs"], *task["common_inputs"]]))
            for task in tasks
        ]
        print_table(["task", "after", "inputs"], rows)
