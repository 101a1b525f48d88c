"""What systemd runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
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
    with _no_public_authorities():
        from controlplane.nanny.daemon import serve
    from controlplane.system.daemon import run

    run(serve(read_settings(NannySettings, config)))


@click.command()
@click.option("--host", required=True, help="The head's address on the cluster's network.")
@click.option("--dhcp", type=click.Choice(["server", "proxy"]), default="server", show_default=True)
def boot_service(host: str, dhcp: str) -> None:
    """Run the head's boot service: boot scripts, images and enrolment."""
    from controlplane.boot.office import BootSettings
    from controlplane.boot.service import serve
    from controlplane.system.daemon import run

    run(serve(BootSettings(host=host, proxy_dhcp=dhcp == "proxy")))


@click.command()
def renew() -> None:
    """Renew this machine's certificates if they are due. A timer does so daily."""
    from controlplane.boot import renewal
    from controlplane.machine.changes import output_of
    from controlplane.machine.configure import STATE
    from controlplane.provision.host import require_root

    require_root("muster renew")
    for service in renewal.renew(STATE):
        output_of("systemctl", "try-reload-or-restart", service)  # which costs no task and no login
        click.echo(f"{service} has a new certificate")


@contextmanager
def _no_public_authorities() -> Iterator[None]:
    """Importing aiohttp reads them all twice, which is a quarter of a nanny's start. It trusts none."""
    before = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update({} if before is None else {"SSL_CERT_FILE": before})
