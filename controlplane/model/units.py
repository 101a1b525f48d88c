"""Durations and sizes, as people type and read them."""

import re

from controlplane.model.errors import BadInput

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_BYTES = {"t": 2**40, "g": 2**30, "m": 2**20, "k": 2**10}
_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_DURATION_TERM = rf"({_NUMBER}) *(ms|[dhms]) *"


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `10m` or `1h30m`. A bare number is refused: Slurm's users mean minutes by it."""
    typed = text.strip().lower()
    if typed == "0":
        return 0.0
    if not re.fullmatch(f"(?:{_DURATION_TERM})+", typed):
        raise BadInput(f"{text!r} is not a duration; give a number and a unit, such as 90s, 10m, 2h or 7d")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_TERM, typed))


def parse_size(text: str) -> int:
    """Bytes in `512M` or `4G`, by powers of 1024. A bare number is refused, as a duration's is."""
    typed = text.strip().lower()
    if typed == "0":
        return 0
    if not (match := re.fullmatch(rf"({_NUMBER}) *([kmgt])(?:i?b)?", typed)):
        raise BadInput(f"{text!r} is not a size; give a number and a unit, such as 512M or 4G")
    return round(float(match[1]) * _BYTES[match[2]])


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{round(seconds, 2 if seconds < 10 else 1):g}s"
    rest = round(seconds)
    terms: list[tuple[int, str]] = []
    for unit in "dhms":
        count, rest = divmod(rest, int(_SECONDS[unit]))
        if count or terms:
            terms.append((count, unit))
    return "".join(f"{count}{unit}" for count, unit in terms[:2] if count)


def format_size(size: float) -> str:
    for unit, factor in _BYTES.items():
        if size >= factor:
            return f"{round(size / factor, 1):g}{unit.upper()}"
    return f"{size:.0f}B"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
