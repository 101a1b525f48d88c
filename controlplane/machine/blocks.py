"""Muster's marked part of a file that is someone else's too."""

import re
from collections.abc import Sequence


def without_block(text: str, name: str) -> str:
    return re.sub(rf"# BEGIN {name}\r?\n.*?# END {name}\r?(\n|\Z)", "", text, flags=re.DOTALL)


def with_block(text: str, name: str, lines: Sequence[str]) -> str:
    """The block comes first, since the first match wins in hosts and in authorized_keys."""
    block = "\n".join([f"# BEGIN {name}", *lines, f"# END {name}\n"]) if lines else ""
    return block + without_block(text, name)
