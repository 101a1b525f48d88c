"""A task's stdout and stderr: pipes, which the keeper empties into the logs.

Given the files themselves, `echo done > /dev/stderr` would open one anew and cut it short.
"""

import os
from contextlib import suppress
from pathlib import Path

PIECE = 2**16  # what a pipe holds


class Stream:
    def __init__(self, log: Path) -> None:
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND)
        # The keeper holds the inlet too, so the pipe never reads as ended.
        self.pipe, self.inlet = os.pipe()
        os.set_blocking(self.pipe, False)
        self._held = b""
        self.blocked: OSError | None = None  # the task then waits, and loses nothing

    def pour(self) -> bool:
        """Whether there may be more."""
        with suppress(BlockingIOError):
            self._held = self._held or os.read(self.pipe, PIECE)
        if not self._held:
            return False
        try:
            self._held, self.blocked = self._held[os.write(self._log, self._held) :], None
        except OSError as error:
            self.blocked = error
        return not self.blocked

    def close(self) -> None:
        for descriptor in (self.inlet, self.pipe, self._log):
            os.close(descriptor)
