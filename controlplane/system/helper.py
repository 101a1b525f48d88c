"""The inside of a helper: a small process that becomes one user, then serves that user's requests in turn."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from types import UnionType
from typing import TypeVar

import msgspec

from controlplane.system.accounts import Account

Request = TypeVar("Request")


def serve(kind: type[Request] | UnionType, handle: Callable[[Request], object]) -> None:
    """Call this with everything imported: the user may not be able to read Muster's code."""
    msgspec.json.decode(sys.argv[1], type=Account).assume()
    decoder = msgspec.json.Decoder(kind)
    # If the daemon dies, the request in hand is still seen through, and one that it half sent is not begun.
    with suppress(ConnectionError):
        while (line := sys.stdin.buffer.readline()).endswith(b"\n"):
            os.write(1, msgspec.json.encode(handle(decoder.decode(line))) + b"\n")
