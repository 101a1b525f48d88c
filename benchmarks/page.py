"""From the figures to benchmarks.json, the plot, and the table in the page."""

import re
from pathlib import Path

import msgspec

from benchmarks.figures import FORMAT, Figure, Results, Row

TABLE = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
QUIET = 0.1
WIDTH, LABELS, LONGEST_BAR, LINE = 640, 100, 470, 24


def write(folder: Path, rows: dict[str, Row]) -> None:
    text = msgspec.json.format(msgspec.json.encode(Results(FORMAT, rows)))
    (folder / "benchmarks.json").write_bytes(text + b"\n")
    if plotted := [figure for row in rows.values() for figure in row.figures if figure.bars]:
        (folder / "benchmarks.svg").write_text(plot(plotted))
    if (page := folder / "benchmarks.md").exists():
        page.write_text(TABLE.sub(lambda _: table(rows), page.read_text()))


def table(rows: dict[str, Row]) -> str:
    machines = "; and on ".join(dict.fromkeys(row.machine for row in rows.values()))
    opening = f"Measured on {machines}."
    if busy := [f"`{name}`" for name, row in rows.items() if row.disturbed > QUIET]:
        opening += f" Other work took over {QUIET:.0%} of the machine during {', '.join(busy)}."
    lines = ["", opening, "", "| Row | Measure | Figure | Target | |", "|---|---|---|---|---|"]
    for name, row in rows.items():
        for number, figure in enumerate(row.figures):
            cells = (
                "" if number else f"`{name}`",
                figure.measure,
                figure.text,
                figure.target,
                figure.verdict,
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join([*lines, "", ""])


def plot(figures: list[Figure]) -> str:
    scale = LONGEST_BAR / max(rate for figure in figures for rate in figure.bars.values())
    shapes, y = [], LINE
    for figure in figures:
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{figure.measure}: tasks a second</text>')
        for engine, rate in sorted(figure.bars.items(), key=lambda bar: -bar[1]):
            y += LINE
            length, colour = max(1, round(rate * scale)), "#0b6bcb" if engine == "Muster" else "#9aa5b1"
            shapes += [
                f'<text x="{LABELS - 8}" y="{y}" text-anchor="end">{engine}</text>',
                f'<rect x="{LABELS}" y="{y - 14}" width="{length}" height="18" fill="{colour}"/>',
                f'<text x="{LABELS + length + 6}" y="{y}">{rate:,.0f}</text>',
            ]
        y += 2 * LINE
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y - LINE}" '
        'font-family="sans-serif" font-size="13">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
