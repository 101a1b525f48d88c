"""The head's backups, and the jobs that are held after a restore."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from controlplane.cli.output import clock, json_option, notice, print_json, print_table
from controlplane.client import Client
from controlplane.model.backups import BackupSettings
from controlplane.model.epochs import Holds
from controlplane.model.errors import BadInput
from controlplane.model.settings import HeadSettings, read_settings
from controlplane.model.units import format_duration, format_size

if TYPE_CHECKING:
    from controlplane.backup.layout import Layout

SETTINGS = Path("/etc/muster")
LOST_JOBS_SHOWN = 50
_FOLDER = click.Path(path_type=Path)


@click.group(invoke_without_command=True)
@click.option("--to", type=_FOLDER, help="A mounted folder, in place of the inventory's muster_backup_to.")
@click.option("--keep", type=click.IntRange(1), help="How many backups to leave there.")
@click.option("--on-this-machine", is_flag=True, help="Accept a folder that would be lost with the head.")
@click.pass_context
def backup(context: click.Context, to: Path | None, keep: int | None, on_this_machine: bool) -> None:
    """Copy all that the head cannot regenerate, while it runs (root)."""
    if context.invoked_subcommand:
        return
    from controlplane.backup.shelf import check_elsewhere
    from controlplane.backup.take import take_backup

    (settings, layout), place = _head(), _place(to)
    if not on_this_machine:
        check_elsewhere(place, [Path("/"), Path("/home"), Path("/var"), layout.root, layout.state])
    click.echo(take_backup(settings, layout, place, keep or _usual().keep).folder)


@backup.command("list")
@click.argument("folder", type=_FOLDER, required=False)
@json_option
def list_(folder: Path | None, as_json: bool) -> None:
    """List the backups, the newest last."""
    from controlplane.backup.shelf import all_backups

    rows = [
        (str(each.folder), each.manifest.taken_at, sum(path.stat().st_size for path in each.files()))
        for each in all_backups(_place(folder))
    ]
    if as_json:
        print_json([dict(zip(("folder", "taken_at", "size"), row, strict=True)) for row in rows])
        return
    print_table(
        ["backup", "taken", "age", "size"],
        [
            (name, clock(at), format_duration(max(0, time.time() - at)), format_size(size))
            for name, at, size in rows
        ],
    )


@backup.command()
@click.argument("folder", type=_FOLDER, required=False)
def verify(folder: Path | None) -> None:
    """Read a backup, or the newest in a folder, and check it against its digests."""
    from controlplane.backup.shelf import find_backup

    (found := find_backup(_place(folder))).verify()
    click.echo(f"{found.folder} is whole.")


@backup.command()
@click.argument("folder", type=_FOLDER)
def restore(folder: Path) -> None:
    """Put a backup in the place of this stopped head's state. For a new machine, see rebuild-head."""
    from controlplane.backup import restore as restoring
    from controlplane.backup.shelf import find_backup

    found = find_backup(_place(folder))
    restored = restoring.restore(found, _head()[1])
    taken = clock(found.manifest.taken_at)
    click.echo(f"Restored the backup of {taken}. Start what you stopped, and see `muster held`.")
    if restored.set_aside:
        click.echo(f"What was here before is in {restored.set_aside}.")


@click.command()
@json_option
def held(as_json: bool) -> None:
    """List the jobs that may have run already, when the head was restored from a backup."""
    holds = Client().ask(Holds, "GET", "/holds")
    if as_json:
        print_json(holds)
        return
    rows = [(job.id, job.name, job.owner, job.waiting, job.running, job.reason) for job in holds.jobs]
    print_table(["job", "name", "owner", "waiting", "running", "reason"], rows)
    if holds.silent:
        notice(f"not heard since the restore: {', '.join(holds.silent)}")
    if lost := holds.lost_jobs:
        more = f" and {len(lost) - LOST_JOBS_SHOWN} more" if len(lost) > LOST_JOBS_SHOWN else ""
        listed = ", ".join(map(str, lost[:LOST_JOBS_SHOWN])) + more
        notice(
            f"jobs that ran after the backup of {clock(holds.backup_taken_at)}, and are not in it: {listed}"
        )


@click.command()
@click.argument("jobs", nargs=-1, type=click.IntRange(0, 10**17))
@click.option("--all", "everything", is_flag=True, help="Every job that `muster held` lists.")
def release(jobs: Sequence[int], everything: bool) -> None:
    """Let held jobs run what waits of them, which may be for the second time (admins)."""
    if bool(jobs) == everything:
        raise BadInput("name the jobs to release, or pass --all")
    client = Client()
    for job in jobs or [job.id for job in client.ask(Holds, "GET", "/holds").jobs]:
        client.ask(type(None), "DELETE", f"/holds/{job}")


def _head() -> tuple[HeadSettings, "Layout"]:
    from controlplane.backup.layout import Layout
    from controlplane.provision.host import require_root

    if local := os.environ.get("MUSTER_DIR"):
        settings = read_settings(HeadSettings, Path(local, "settings/head.json"))
        return settings, Layout(Path(local), Path(settings.state), host_keys=None, services=())
    require_root("a backup of the head")
    settings = read_settings(HeadSettings, SETTINGS / "head.json")
    return settings, Layout(state=Path(settings.state))


def _usual() -> BackupSettings:
    path = SETTINGS / "backup.json"
    if "MUSTER_DIR" in os.environ or not path.exists():
        return BackupSettings()
    return msgspec.json.decode(path.read_bytes(), type=BackupSettings)


def _place(typed: Path | None) -> Path:
    if not (place := typed or _usual().to):
        raise BadInput("no folder is named for backups; set muster_backup_to and run site.yml, or name one")
    if not Path(place).is_dir():
        raise BadInput(f"{place} is not a folder; check that it is mounted")
    return Path(place)
