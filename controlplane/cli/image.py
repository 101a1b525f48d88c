"""`muster image`: build node images, and look at them."""

import click

from controlplane.cli.output import clock, json_option, print_json, print_table
from controlplane.model.units import format_size
from controlplane.provision.image_build import build_image
from controlplane.provision.image_definition import read_definition
from controlplane.provision.image_store import built_images, find_image


@click.group()
def image() -> None:
    """Build node images, and look at them."""


@image.command()
@click.argument("name")
@click.option("--afresh", is_flag=True, help="Build it and its ancestors again, to take up Debian's updates.")
def build(name: str, afresh: bool) -> None:
    """Build images/NAME.yml unless it is unchanged, and print the image's id."""
    built = build_image(read_definition(name), lambda line: click.echo(line, err=True), afresh=afresh)
    click.echo(built.id)


@image.command("list")
@json_option
def list_images(as_json: bool) -> None:
    """List the built images, the newest first."""
    images = built_images()
    if as_json:
        print_json(images)
        return
    print_table(
        ["id", "name", "release", "packages", "size", "built"],
        (
            [i.short_id, i.name, i.release, len(i.packages), format_size(i.size), clock(i.built_at)]
            for i in images
        ),
    )


@image.command()
@click.argument("reference", metavar="ID")
@json_option
def show(reference: str, as_json: bool) -> None:
    """Show an image's manifest. ID may be cut short, or be a name, for the newest of that name."""
    found = find_image(reference)
    if as_json:
        print_json(found)
        return
    facts = {
        "id": found.id,
        "name": found.name,
        "parent": found.parent or "none",
        "release": f"{found.release}, {found.machine}",
        "built": clock(found.built_at),
        "file": f"{found.root}, {format_size(found.size)}",
    }
    click.echo("".join(f"{key:9}{value}\n" for key, value in facts.items()))
    debian = [[name, version, "Debian"] for name, version in found.packages.items()]
    python = [[name, version, "Python"] for name, version in found.python_packages.items()]
    print_table(["package", "version", "kind"], debian + python)
