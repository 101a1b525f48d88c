"""The two daemons."""

from pathlib import Path

import click

from controlplane.model.settings import HeadSettings, NannySettings, read_settings

_FILE = click.Path(path_type=Path)


@click.command()
@click.option("--config", type=_FILE, default="/etc/muster/head.json", show_default=True)
def head(config: Path) -> None:
    """Run the head daemon: the roster and the scheduler."""
    from controlplane.head.daemon import serve
    from controlplane.system.daemon import run

    run(serve(read_settings(HeadSettings, config)))


@click.command()
@click.option("--config", type=_FILE, default="/etc/muster/nanny.json", show_default=True)
def nanny(config: Path) -> None:
    """Run a node's daemon, which starts and watches its tasks."""
    from controlplane.nanny.daemon import serve
    from controlplane.system.daemon import run

    run(serve(read_settings(NannySettings, config)))
