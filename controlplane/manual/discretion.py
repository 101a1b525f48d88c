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
        self._long = [secret for secret in self._vaulted if len(secret) >= SHORTEST]

    def __call__(self, value: object) -> str:
        """All of a text goes if a part is from the vault, since the words around a gap may give it away."""
        text = "" if value is None else str(value)
        if text in self._vaulted or any(secret in text for secret in self._long):
            return HIDDEN
        return _CREDENTIALS.sub(HIDDEN, text)
