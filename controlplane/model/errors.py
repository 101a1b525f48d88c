"""Failures that are shown to a person as a sentence, with no traceback."""

from collections.abc import Iterable


class MusterError(Exception):
    """The operation failed."""

    exit_status = 1
    http_status = 409


class Forbidden(MusterError):
    http_status = 403


class BadInput(MusterError):
    exit_status = 2
    http_status = 400


class Unreachable(MusterError):
    exit_status = 3
    http_status = 503


def suggest(word: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name: the nearest known one, or else the list."""
    from difflib import get_close_matches  # every command imports this module

    names = sorted(known)
    if close := get_close_matches(word.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    more = ", ..." if len(names) > 30 else ""
    return f"known: {', '.join(names[:30]) or 'none'}{more}"
