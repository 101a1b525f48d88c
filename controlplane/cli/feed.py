"""Keeping the cluster busy on a campaign."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from controlplane.cli.completion import complete_path
from controlplane.cli.output import notice, printable
from controlplane.client import Client
from controlplane.feed.feeder import Feeder
from controlplane.feed.folder import FolderSource
from controlplane.feed.ledger import Ledger, Report
from controlplane.feed.server import ServerSource
from controlplane.feed.source import Source
from controlplane.jobspec.reading import sendable
from controlplane.model.errors import BadInput, MusterError
from controlplane.model.records import Outcome
from controlplane.model.units import counted, parse_size
from controlplane.system.files import trouble

FOLDER = "muster-feed"


@click.command(
    context_settings={"show_default": True}, short_help="Run the units of a folder or of a work server."
)
@click.argument("source", shell_complete=complete_path)
@click.option(
    "--to",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help=f"For results and progress. Default: {FOLDER}/ in SOURCE, or here for a URL.",
)
@click.option(
    "--env", multiple=True, metavar="K[=V]", help="Give units a variable. They get no others of yours."
)
@click.option("--max-units", type=click.IntRange(1), default=10_000, metavar="N", help="In flight at once.")
@click.option(
    "--max-failures", type=click.IntRange(1), default=20, metavar="N", help="In a row. Then take no more."
)
@click.option("--max-size", default="1G", metavar="SIZE", help="Of a unit from a server, unpacked.")
@click.option("--finish", is_flag=True, help="See the units in flight to their end, and take no more.")
def feed(
    source: str,
    to: Path | None,
    env: Sequence[str],
    max_units: int,
    max_failures: int,
    max_size: str,
    finish: bool,
) -> None:
    """Run the units of a folder or of a work server's URL, until there are no more.

    Stop it as you like: the same command goes on from there, and no unit is lost or run twice.
    """
    client, variables, origin = Client(), _variables(env), _source(source, parse_size(max_size))
    client.site()  # a head that was never there is not waited for
    folder = (to or Path(origin.name if isinstance(origin, FolderSource) else "", FOLDER)).resolve()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        ledger = Ledger(Path(sendable(str(folder))), origin.name, client.socket)
        feeder = Feeder(
            client, origin, ledger, variables, 0 if finish else max_units, max_failures, _print, notice
        )
        feeder.run()
    except OSError as error:
        raise MusterError(
            f"{trouble(error)}; mend that and run this again, or give --to another folder"
        ) from None
    except KeyboardInterrupt:
        notice("stopped; the units in flight run on, and the same command takes them up again")
        sys.exit(128 + signal.SIGINT)
    total, succeeded = feeder.outcomes.total(), feeder.outcomes[Outcome.SUCCEEDED]
    notice(f"{counted(total, 'unit')} ended in this run, and {succeeded} succeeded; see {folder / 'done'}")
    sys.exit(succeeded < total)


def _source(typed: str, max_size: int) -> Source:
    if typed.lower().startswith(("http://", "https://")):
        return ServerSource(sendable(typed), os.environ.get("MUSTER_FEED_TOKEN"), max_size)
    return FolderSource(Path(typed))


def _variables(typed: Sequence[str]) -> dict[str, str]:
    variables = {}
    for name, equals, value in (text.partition("=") for text in typed):
        if not name or not (equals or name in os.environ):
            raise BadInput(f"--env: you have no variable {name!r}; write NAME=VALUE")
        variables[name] = value if equals else os.environ[name]
    return variables


def _print(report: Report) -> None:
    job, detail = f" (job {report.job})" if report.job else "", f": {report.detail}" if report.detail else ""
    click.echo(printable(f"{report.unit}{job} {report.outcome}{detail}"))
