"""Keeps secrets out of the free text that the manual shows."""

import re
from collections.abc import Iterable

HIDDEN = "(hidden)"
SHORTEST = 4  # a shorter secret is hidden only where it is the whole text
_CREDENTIALS = re.compile(
    r"""(?<=://)[^/\s]+(?=@)  # in a URL
    | (?:(?<=pass=)|(?<=password=)|(?<=passwd=)|(?<=secret=)|(?<=token=)|(?<=key=))[^\s&,]+""",
    re.VERBOSE | re.IGNORECASE,
)


class Discretion:
    def __init__(self, vaulted: Iterable[str]) -> None:
        self._vaulted = set(filter(None, vaulted))
        # An error may quote one line of a secret, or quote it all on one line.
        lines = {line.strip() for secret in self._vaulted for line in secret.splitlines()}
        self._long = [_evenly_spaced(line) for line in lines | self._vaulted if len(line.strip()) >= SHORTEST]

    def __call__(self, value: object) -> str:
        """All of a text goes if a part is from the vault, since the words around a gap may give it away."""
        text = "" if value is None else str(value)
        evenly = _evenly_spaced(text)
        if text in self._vaulted or any(secret in evenly for secret in self._long):
            return HIDDEN
        return _CREDENTIALS.sub(HIDDEN, text)


def _evenly_spaced(text: str) -> str:
    return " ".join(text.split())
