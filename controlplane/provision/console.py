"""A playbook under ansible-runner has no terminal, so it puts its questions to the command that runs it."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

CONSOLE = "MUSTER_CONSOLE"  # the variable that names the socket
# None, where nobody is there to ask.
Ask = Callable[[str], str | None]


class Console:
    def __init__(self, path: Path, ask: Ask) -> None:
        self._ask = ask
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.bind(str(path))
        self.socket.listen()

    def serve(self, seconds: float) -> None:
        """Answers one question, if it comes by then."""
        self.socket.settimeout(seconds)
        with suppress(TimeoutError), self.socket.accept()[0] as peer, peer.makefile() as lines:
            peer.sendall(json.dumps(self._ask(json.loads(lines.readline()))).encode())


def ask_console(question: str) -> str | None:
    with socket.socket(socket.AF_UNIX) as peer, peer.makefile() as lines:
        peer.connect(os.environ[CONSOLE])
        peer.sendall(f"{json.dumps(question)}\n".encode())
        answer: str | None = json.loads(lines.read() or "null")
    return answer
