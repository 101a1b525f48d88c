"""Runs the chosen rows, each in namespaces of its own, and writes the figures down."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click
import msgspec
import psutil

from benchmarks import page
from benchmarks.figures import Figure, Row, describe_machine, read_rows
from benchmarks.peers import NEEDS
from benchmarks.row import ROWS

PROJECT = Path(__file__).parents[1]
ON_REQUEST = ("site", "soak", "images")
LONGEST_ROW = 1200
# No socket is reachable from outside, and no process outlives its row.
APART = ("unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc")
# Slurm looks no name up unless there is an address other than loopback. This one leads nowhere.
# The shell stays as the first process, and reaps the orphans.
PREPARE = """
ip link set lo up
ip link add one type veth peer name other
ip address add 192.0.2.1/32 dev one
hostname localhost
mount -t tmpfs tmpfs /dev/shm
"$@"
exit
"""


@click.command(epilog=f"The rows: {', '.join(ROWS)}. Only on request: {', '.join(ON_REQUEST)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(ROWS)), metavar="[ROW]...")
@click.option("--without", multiple=True, type=click.Choice(list(NEEDS)), help="Leave this peer out.")
@click.option("--tiny", is_flag=True, help="Only to see that it works. Needs --out.")
@click.option("--out", type=click.Path(file_okay=False, exists=True, path_type=Path), help="Default: docs/.")
def main(names: tuple[str, ...], without: tuple[str, ...], tiny: bool, out: Path | None) -> None:
    """Measure Muster and its peers, and put the figures in benchmarks.json, .svg and .md.

    The rows that are not run keep their figures. Exits with 1 if a row breaks, whatever the verdicts.
    """
    if os.geteuid():
        raise click.UsageError("the namespaces need root; run this with sudo")
    if tiny and not out:
        raise click.UsageError("tiny figures do not belong in docs/; give --out")
    names = names or tuple(name for name in ROWS if name not in ON_REQUEST)
    peers = [peer for peer in NEEDS if peer not in without]
    for peer in peers if "tasks" in names else {"slurm"} & set(peers) if "run" in names else ():
        if not (Path(NEEDS[peer]).exists() if NEEDS[peer][0] == "/" else find_spec(NEEDS[peer])):
            raise click.UsageError(f"{peer} is missing; see docs/benchmarks.md, or give --without {peer}")

    out, broken = out or PROJECT / "docs", []
    rows = read_rows(out)
    for name in names:
        click.echo(f"== {name}")
        try:
            rows[name] = _measure(name, peers, tiny)
        except subprocess.SubprocessError:
            broken.append(name)
            continue
        for figure in rows[name].figures:
            verdict = f"  [{figure.target}: {figure.verdict}]" if figure.target else ""
            click.echo(f"{figure.measure}: {figure.text}{verdict}")
        page.write(out, {name: rows[name] for name in ROWS if name in rows})
    if broken:
        raise click.ClickException(f"these rows broke, and keep their earlier figures: {', '.join(broken)}")


def _measure(name: str, peers: list[str], tiny: bool) -> Row:
    before = _cpu_seconds()
    # On a disk, where /tmp may be memory: the head's syncs are part of what is measured.
    with tempfile.TemporaryDirectory(prefix="muster-bench-", dir="/var/tmp") as folder:
        command = [sys.executable, "-m", "benchmarks.row", name, folder, str(int(tiny)), *peers]
        # The lab has namespaces of its own, and a build needs the mirrors.
        apart = [] if name in ("site", "images") else [*APART, "sh", "-ec", PREPARE, "sh"]
        subprocess.run(
            [*apart, *command], cwd=PROJECT, stdin=subprocess.DEVNULL, timeout=LONGEST_ROW, check=True
        )
        figures = msgspec.json.decode(Path(folder, "figures.json").read_bytes(), type=list[Figure])
    everything, others = (now - then for now, then in zip(_cpu_seconds(), before, strict=True))
    # The lab's machines are no children of this process, so their time cannot be told from others'.
    return Row(figures, describe_machine(), 0 if name == "site" else round(max(0, others / everything), 2))


def _cpu_seconds() -> tuple[float, float]:
    """All that the machine has had, and what has gone neither to rest nor to this process's children."""
    machine, own = psutil.cpu_times(), os.times()
    return sum(machine), sum(
        machine
    ) - machine.idle - machine.iowait - own.children_user - own.children_system


main(prog_name="python -m benchmarks")
