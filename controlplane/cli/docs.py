"""`muster docs`."""

from pathlib import Path

import click

from controlplane.cli.output import notice
from controlplane.cli.sources import Sources, reads_inventory
from controlplane.manual.folder import SITES_COPY, write_files
from controlplane.model.errors import BadInput


@click.command()
@click.option(
    "--out", type=Path, metavar="DIR", default=SITES_COPY, show_default=True, help="Where to write."
)
@click.option(
    "--state",
    "saved",
    type=Path,
    metavar="FILE",
    help="What the head last reported. Default: state.json in DIR, or in the site's copy.",
)
@reads_inventory
def docs(out: Path, saved: Path | None, sources: Sources) -> None:
    """Write the cluster's manual, without connecting to any machine."""
    paths = sources.find()
    from controlplane.manual.pages import render  # Ansible is slow to import
    from controlplane.manual.site import Site
    from controlplane.manual.state import STATE, read_state
    from controlplane.provision import inventory_source

    # isort: split
    from controlplane.manual.reading import read_host

    if out.exists() and not out.is_dir():
        raise BadInput(f"{out} is not a folder; give --out one that is, or a new name")
    if saved and not saved.is_file():
        raise BadInput(f"there is no file {saved}; give --state the {STATE} that site.yml wrote")
    site = Site(*inventory_source.load(paths, sources.vault_ids, read_host))
    places = [saved] if saved else [out / STATE, SITES_COPY / STATE]
    states = (read_state(place) for place in places if place.is_file())
    state = next(filter(site.is_that_of, states), None)
    if saved and not state:
        raise BadInput(f"{saved} is of another cluster or head than {site.name}'s; leave --state out")
    pages = render(site, state)
    write_files(out, pages)
    for name in pages:
        click.echo(out / name)
    if not state:
        notice("there is no saved state, so the manual has only what the inventory says; site.yml saves one")
