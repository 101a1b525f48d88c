"""`muster image`: build node images, and look at them."""

import click

from controlplane.cli.output import clock, json_option, print_json, print_table
from controlplane.model.errors import BadInput, suggest
from controlplane.model.images import ROOT, Image
from controlplane.model.units import counted, format_size
from controlplane.provision.image_definition import read_definition
from controlplane.provision.image_diff import file_changes, package_changes
from controlplane.provision.image_packages import story
from controlplane.provision.image_store import built_images, find_image, folder_of


@click.group()
def image() -> None:
    """Build node images, and look at them."""


@image.command()
@click.argument("name")
@click.option("--afresh", is_flag=True, help="Build it and its ancestors again, to take up Debian's updates.")
def build(name: str, afresh: bool) -> None:
    """Build images/NAME.yml unless it is unchanged, and print the image's id."""
    from controlplane.provision.image_build import build_image  # its libraries are not on heads and nodes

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
@click.argument("package", required=False)
@json_option
def show(reference: str, package: str | None, as_json: bool) -> None:
    """Show what is installed in an image and why, or why one PACKAGE is.

    ID may be cut short, or be a name, for the newest of that name.
    """
    found = find_image(reference)
    if package:
        _explain(found, package, as_json)
        return
    if as_json:
        print_json(found)
        return
    facts = {
        "id": found.id,
        "name": found.name,
        "parent": found.parent or "none",
        "release": f"{found.release}, {found.machine}",
        "built": clock(found.built_at),
        "file": f"{folder_of(found) / ROOT}, {format_size(found.size)}",
    }
    click.echo("".join(f"{key:9}{value}\n" for key, value in facts.items()))
    debian = [[name, version, found.reasons[name]] for name, version in found.packages.items()]
    python = [[name, version, "part of Muster's Python"] for name, version in found.python_packages.items()]
    print_table(["package", "version", "why"], debian + python)


def _explain(found: Image, package: str, as_json: bool) -> None:
    names = {name.partition(":")[0]: name for name in found.packages} | {
        name: name for name in found.packages
    }
    if not (name := names.get(package.lower())):
        raise BadInput(f"the image {found.name} has no package {package!r}; {suggest(package, names)}")
    version, why = found.packages[name], story(name, found.reasons)
    if as_json:
        print_json({"name": name, "version": version, "why": why})
    else:
        click.echo(f"{name} {version} is {why}.")


@image.command()
@click.argument("before", metavar="A")
@click.argument("after", metavar="B")
@click.option("--all", "in_full", is_flag=True, help="List the files of changed packages too.")
@json_option
def diff(before: str, after: str, in_full: bool, as_json: bool) -> None:
    """Show the packages and files that changed from image A to image B."""
    old, new = find_image(before), find_image(after)
    packages, files = package_changes(old, new), file_changes(old, new)
    if as_json:
        print_json({"packages": packages, "files": files})
        return
    listed = [file for file in files if in_full or not file.with_package]
    click.echo(f"From {old.name} {old.short_id} to {new.name} {new.short_id}")
    click.echo("\n".join(map(str, packages)) or "No package changed.")
    if listed:
        click.echo()
        print_table(["file", "change"], ([file.path, file.change] for file in listed))
    if unlisted := len(files) - len(listed):
        click.echo(f"Those packages account for {counted(unlisted, 'more file')}, which --all lists.")
