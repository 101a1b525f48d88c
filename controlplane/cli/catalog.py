"""The file catalog."""

from collections.abc import Sequence
from pathlib import Path

import click

from controlplane.cli.output import json_option, print_json, print_table
from controlplane.client import Client
from controlplane.model.catalog import Entry
from controlplane.model.errors import BadInput
from controlplane.model.jobs import Copy


@click.group()
def catalog() -> None:
    """Name files once, and let jobs ask for them by name or by query."""


@catalog.command()
@click.argument("name")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--node", help="The node on whose own disk it lies. Default: it is here, or on shared storage.")
@click.option("--meta", multiple=True, metavar="KEY=VALUE", help="Metadata, for queries.")
def add(name: str, path: Path, node: str | None, meta: Sequence[str]) -> None:
    """Enter a file or folder, or another copy of one."""
    if wrong := [pair for pair in meta if "=" not in pair]:
        raise BadInput(f"--meta: {wrong[0]!r} is not KEY=VALUE")
    if node and not path.is_absolute():
        raise BadInput(f"give the whole path of {path} on {node}")
    try:
        if not node:
            path.stat()
    except OSError as error:
        raise BadInput(
            f"{path}: {error.strerror}; if it lies on a node's own disk, name that with --node"
        ) from None
    metadata = {key.strip(): value for key, _, value in (pair.partition("=") for pair in meta)}
    Client().catalog_add(Entry(name, (Copy(str(path.absolute()), node),), metadata))


@catalog.command()
@click.argument("query", nargs=-1)
@json_option
def find(query: Sequence[str], as_json: bool) -> None:
    """List the entries that match, such as 'year=2024||2025,kind!=test'."""
    entries = Client().catalog_find(",".join(query))
    if as_json:
        print_json(entries)
        return
    rows = [
        (
            entry.name,
            entry.owner,
            ",".join(f"{key}={value}" for key, value in entry.metadata.items()),
            " ".join(f"{copy.node}:{copy.path}" if copy.node else copy.path for copy in entry.copies),
        )
        for entry in entries
    ]
    print_table(["name", "owner", "metadata", "copies"], rows)


@catalog.command()
@click.argument("name")
@click.option("--node", help="Only the copy on this node.")
def remove(name: str, node: str | None) -> None:
    """Remove an entry. Its files stay."""
    Client().catalog_remove(name, node)
