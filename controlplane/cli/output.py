"""How listings are printed: a table, or JSON alone."""

import sys
import time
from collections.abc import Iterable, Sequence

import click
import msgspec

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain columns. A library for them takes as long to import as Python takes to start."""
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    cells.insert(0, [header.upper() + "  " for header in headers])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def printable(text: str) -> str:
    """One user's text must not drive another's terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def clock(moment: float | None) -> str:
    return "" if moment is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def notice(text: str) -> None:
    click.echo(f"muster: {printable(text)}", err=True)
