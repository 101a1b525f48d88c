"""How the cluster has been used."""

from pathlib import Path

import click

from controlplane.cli.output import json_option, print_json, print_table, printable
from controlplane.cli.report_tables import headline, nodes_table, times_table, users_table
from controlplane.client import Client
from controlplane.model.errors import BadInput
from controlplane.model.units import parse_duration


@click.command()
@click.option("--since", metavar="DURATION", help="Only this far back, such as 7d. Default: all stored jobs.")
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Write a page with plots.")
@json_option
def report(since: str | None, html: Path | None, as_json: bool) -> None:
    """Sum up how long jobs took and waited, and who used which nodes."""
    found = Client().report(None if since is None else parse_duration(since))
    if html:
        from controlplane.cli.report_page import page  # Jinja2 is slow to import

        try:
            html.write_text(page(found), "utf-8")
        except OSError as error:
            raise BadInput(f"--html: cannot write {html} ({error.strerror}); name another file") from None
    if as_json:
        print_json(found)
    elif not html:
        click.echo(printable(headline(found)))
        for table in (times_table(found), users_table(found), nodes_table(found)):
            click.echo()
            print_table(*table)
