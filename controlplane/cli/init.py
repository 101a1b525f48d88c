"""`muster init`."""

import shlex
from pathlib import Path

import click

from controlplane.model.errors import BadInput
from controlplane.model.units import counted
from controlplane.provision.site import init_site


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Make a site folder, in which `ansible-playbook site.yml` works. Files that are there are kept."""
    try:
        written = init_site(folder)
    except OSError as error:
        raise BadInput(f"{error.filename}: {error.strerror}; name a folder that you may write to") from None
    click.echo(f"Wrote {counted(len(written), 'file')} in {folder}.")
    if folder / "inventory/lab.yml" in written:
        click.echo("Its inventory has only the lab. To try that, as root:")
        click.echo(f"  cd {shlex.quote(str(folder))} && muster lab up && ansible-playbook site.yml")
