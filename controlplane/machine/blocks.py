"""Muster's marked part of a file that is someone else's too."""

import re
from collections.abc import Sequence


def split(text: str, name: str) -> tuple[str, list[str], str]:
    """What comes before the block, its lines, and what follows it. With no block, all comes before."""
    found = re.search(rf"^# BEGIN {name}\r?\n(.*?)^# END {name}\r?(\n|\Z)", text, re.DOTALL | re.MULTILINE)
    return (text[: found.start()], found[1].splitlines(), text[found.end() :]) if found else (text, [], "")


def with_block(text: str, name: str, lines: Sequence[str]) -> str:
    before, _, after = split(text, name)
    if not lines:
        return before + after
    start = before if before.endswith("\n") or not before else f"{before}\n"
    return start + "\n".join([f"# BEGIN {name}", *lines, f"# END {name}", after])
