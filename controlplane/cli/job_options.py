"""The command line of `run` and `submit`."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from controlplane.cli.completion import complete_job, complete_path
from controlplane.jobspec.keys import CALLED_ELSEWHERE
from controlplane.model.errors import BadInput

_TAKE_GLOBS = ("--input", "--common-input", "--output", "--checkpoint")
_OPTIONS = [
    click.option("--name", help="What `muster queue` calls it."),
    click.option("--array", metavar="1-100", help="One task for each index. Add %N for at most N at once."),
    click.option("--slots", metavar="N", help="Cores on each node."),
    click.option("--nodes", metavar="N", help="Nodes at once, for MPI."),
    click.option(
        "--ranks", metavar="N", help="MPI processes on each node, which share its slots as threads."
    ),
    click.option("--memory", metavar="SIZE", help="Memory on each node, such as 4G."),
    click.option("--time", metavar="DURATION", help="The limit for each task, such as 2h."),
    click.option("--gpus", metavar="N", help="GPUs on each node."),
    click.option("--priority", metavar="N", help="Of your own jobs, the highest goes first."),
    click.option(
        "--require", multiple=True, metavar="CRITERION", help="What a node must meet, such as 'cpus>=16'."
    ),
    click.option(
        "--input",
        "inputs",
        multiple=True,
        metavar="PATH",
        shell_complete=complete_path,
        help="A file, folder, quoted glob or catalog:NAME that the task needs. Repeat it for more.",
    ),
    click.option("--files-per-task", metavar="N", help="Split the inputs over tasks."),
    click.option(
        "--common-input",
        "common_inputs",
        multiple=True,
        metavar="PATH",
        shell_complete=complete_path,
        help="An input for every task of a split.",
    ),
    click.option(
        "--output",
        "outputs",
        multiple=True,
        metavar="GLOB",
        help="Files to bring back. Default: all that are new or changed.",
    ),
    click.option(
        "--to",
        metavar="DIR",
        shell_complete=complete_path,
        help="The folder for them. Default: muster-JOB/TASK/.",
    ),
    click.option("--in-place", is_flag=True, help="Run in this folder, which the nodes share."),
    click.option(
        "--after",
        multiple=True,
        metavar="JOB",
        shell_complete=complete_job,
        help="Start once that job has succeeded.",
    ),
    click.option("--retries", metavar="N", help="Run a task again this often, however it failed."),
    click.option("--stall-after", metavar="DURATION", help="Restart a task that uses no CPU for this long."),
    click.option(
        "--checkpoint", multiple=True, metavar="FILE", help="What to resume from. The first is watched."
    ),
    click.option(
        "--checkpoint-gap", metavar="DURATION", help="Restart a task that writes none for this long."
    ),
    click.option("--checkpoint-settle", metavar="DURATION", help="How long one must lie still to be saved."),
    click.option("--env", multiple=True, metavar="K=V", help="Set a variable."),
    click.option("--clean-env", is_flag=True, help="Leave your environment behind."),
    click.option("--dispatcher", metavar="NAME", help="nanny, ssh or slurm. Default: the site's."),
]


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


class JobCommand(click.Command):
    takes_a_file = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args and not ctx.resilient_parsing:
            _check_globs(args[: args.index("--") + 1], self.takes_a_file)
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if key := CALLED_ELSEWHERE.get(error.option_name.lstrip("-").replace("-", "_")):
                ctx.fail(f"No such option {error.option_name!r}. Did you mean --{key}?")
            raise


class SplitAtDashes(JobCommand):
    """Click drops the `--`, and here it tells a command from a job file."""

    takes_a_file = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") + 1 if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:split])
        except click.NoSuchOption as error:
            if not error.possibilities or not args[0].startswith("-"):
                ctx.fail(f"{error.format_message()} A command's or a script's own options go after --.")
            raise
        ctx.params["command"] = args[split:]
        return rest


def _check_globs(args: list[str], takes_a_file: bool) -> None:
    """Of a glob that the shell expanded, the second match would be taken for the program or the job file."""
    for option, value, stray, following in zip(args, args[1:], args[2:], args[3:], strict=False):
        if takes_a_file and following.startswith("-") and Path(stray).suffix != Path(value).suffix:
            continue  # one file, of another kind
        if option in _TAKE_GLOBS and not stray.startswith("-") and os.path.lexists(stray):
            raise BadInput(
                f"{option} takes one path, and {stray} follows {value}; "
                f"put a glob in quotes, repeat {option} for each path, and name any job file first"
            )
