"""A task's stdout and stderr: pipes, which the keeper empties into the logs.

Given the files themselves, `echo done > /dev/stderr` would open one anew and cut it short.
"""

import os

PIECE = 2**16  # what a pipe holds


class Stream:
    def __init__(self, log: str) -> None:
        self._path = log
        self._log: int | None = None  # opened when there is something to write
        # The keeper holds the inlet too, so the pipe does not read as ended.
        self.pipe, self.inlet = os.pipe()
        self._ends = [self.pipe, self.inlet]  # those that are still open
        os.set_blocking(self.pipe, False)
        self._held = b""
        self.blocked: OSError | None = None  # the task then waits, and loses nothing

    def pour(self) -> bool:
        """Whether there may be more."""
        try:
            self._held = self._held or os.read(self.pipe, PIECE)
        except BlockingIOError:
            return False
        if not self._held:
            return False
        try:
            self._log = self._log or os.open(self._path, os.O_WRONLY | os.O_APPEND)
            self._held, self.blocked = self._held[os.write(self._log, self._held) :], None
        except OSError as error:
            self.blocked = error
        return not self.blocked

    def drain(self) -> None:
        """When the task is over."""
        os.close(self.inlet)
        self._ends.remove(self.inlet)
        while self.pour():
            pass

    def close(self) -> None:
        for descriptor in filter(None, (*self._ends, self._log)):
            os.close(descriptor)
